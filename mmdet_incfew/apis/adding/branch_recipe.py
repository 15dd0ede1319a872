"""The `auto` and `frozen` recipes: freeze the model, and add a step on an encoder's maps."""

import math
import time
from functools import partial

import torch
from mmengine.config import Config
from mmengine.device import get_device

from ...branch.encoder import DEFAULT_ENCODER, OWN, TimmEncoder, name_and_file
from ...branch.planning import FEWEST_BACKGROUNDS
from ...branch.settings import StepSettings
from ...branch.views import count_views
from ...core.config_tree import additions, encoders_of
from ...engine.resolve_branch import add_branch
from .step import SAVES, Plan, Step

BATCH, RATE, DECAY, HIGHEST_GRADIENT = 8, 3e-3, 0.05, 10
# Iterations grow with the root of the images. The base's own maps leave more to the head.
ITERATIONS, OWN_ITERATIONS, MOST_ITERATIONS = 40, 80, 20_000
ENCODING_TIME = 0.5  # Its share of a time budget.


def plan_branch(step: Step, recipe: str, encoder: str | None, trains: bool) -> Plan:
    cfg = step.config(step.with_old_images([]), BATCH, by_epoch=False)
    del cfg.train_dataloader.batch_sampler  # Maps are square.
    name, file = name_and_file(encoder or DEFAULT_ENCODER)
    cfg.branch = dict(encoder=file or name, frozen=recipe == 'frozen')
    if not trains:
        cfg.branch.update(train=False, more_shots=list(step.more))
        return Plan(recipe, cfg, [])
    images = _images(step)
    iterations = round((OWN_ITERATIONS if name == OWN else ITERATIONS) * math.sqrt(images))
    iterations = min(iterations, MOST_ITERATIONS)
    cfg.train_cfg = dict(type='IterBasedTrainLoop', max_iters=iterations)
    cfg.default_hooks.checkpoint.interval = iterations // SAVES
    cfg.param_scheduler = [
        dict(type='LinearLR', start_factor=0.01, by_epoch=False, end=iterations // 20),
        dict(type='LinearLR', start_factor=1, end_factor=0.01, by_epoch=False),
    ]
    optimizer = dict(type='MuonAdamW', lr=RATE, betas=(0.9, 0.99), weight_decay=DECAY)
    cfg.optim_wrapper = dict(
        type='OptimWrapper', optimizer=optimizer, clip_grad=dict(max_norm=HIGHEST_GRADIENT)
    )
    reason = (
        f'{iterations} iterations of batch {BATCH}, for {images} images. '
        '--max-minutes shortens this.'
    )
    return Plan(recipe, cfg, [reason])


def _images(step: Step) -> int:
    available = (step.new_images if step.shots else len(step.data.records)) + step.old_images
    return min(available, step.new_images + max(step.new_images, FEWEST_BACKGROUNDS))


def grow_model(step: Step, cfg: Config) -> list[str]:
    """Puts the step into `cfg`, so that mmdet's calls build it from the file, and describes it."""
    add_branch(
        cfg,
        step.base.checkpoint,
        step.classes,
        None if step.shots or step.old_data else step.data.records,
    )
    reasons = _describe(_last_step(cfg)) if step.new else []
    if step.more:
        reasons.append(f'The templates of {step.more} take in these boxes, beside their own.')
    return reasons


def _last_step(cfg: Config) -> StepSettings:
    return StepSettings.from_config(list(cfg.model.steps.values())[-1])


def _describe(settings: StepSettings) -> list[str]:
    look, rules = settings.look, settings.rivalry
    if look.encoder == OWN:
        maps = "the detector's own maps"
    else:
        with torch.device('meta'):
            maps = f'the maps of {TimmEncoder(look.encoder).describe()}, at {look.size} pixels'
    if settings.head:
        reasons = [f'The model stays frozen. A small head learns the new classes on {maps}.']
        reasons += ['With so few boxes, the model proposes objects too.'] * bool(settings.proposals)
    else:
        reasons = [
            f'Nothing trains. The model proposes objects, and templates check them on {maps}.'
        ]
    if rules.overrules:
        reasons.append(
            'Where a new and an old class claim one object, the less likely loses score.'
        )
    else:
        reasons.append('Every old box and score stays the same.')
    if pairs := ', '.join(map(' and '.join, rules.overlapping)):
        reasons.append(f'As in your labels, these may share an object: {pairs}.')
    return reasons


def fetch_encoder(step: Step, cfg: Config) -> None:
    """Downloads the weights now, so that being offline shows before any work is done."""
    if 'branch' not in cfg or not step.new:
        return
    name, file = name_and_file(cfg.branch.encoder)
    if name not in (OWN, *encoders_of(additions(step.base.model))):
        TimmEncoder(name).load_pretrained(file)


def limit_views(cfg: Config, step: Step, seconds: float) -> tuple[float, list[str]]:
    """Encodes fewer views, if they would take much of a time budget. Returns their time too."""
    settings = _last_step(cfg)
    each, views = (
        _seconds_a_view(settings, step),
        count_views(_images(step), settings.look.encoder == OWN),
    )
    affordable = max(int(ENCODING_TIME * seconds / each), 1)
    if affordable >= min(views, cfg.branch.get('most_views', views)):
        return each * min(views, cfg.branch.get('most_views', views)), []
    cfg.branch.most_views = affordable
    return each * affordable, [
        f'Only {affordable} of {views} views are encoded, for the time budget.'
    ]


@torch.no_grad()
def _seconds_a_view(settings: StepSettings, step: Step) -> float:
    look, device, work = settings.look, get_device(), []
    if look.encoder != OWN:
        image = torch.zeros(1, 3, look.size, look.size, device=device)
        work.append(partial(TimmEncoder(look.encoder).to(device), image, look))
    if look.encoder == OWN or settings.proposals:
        image = torch.zeros(1, 3, *[32 * round((step.input_size or 512) / 32)] * 2, device=device)
        work.append(partial(step.network.to(device).eval().extract_feat, image))
    for _ in range(2):  # The first pass is slow.
        start = time.perf_counter()
        for run in work:
            run()[-1].cpu()
    return time.perf_counter() - start
