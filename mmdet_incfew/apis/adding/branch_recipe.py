"""The `auto` and `frozen` recipes: freeze the model, and add a step on an encoder's maps."""

import math
import time
from functools import partial
from typing import Any

import torch
from mmengine.config import Config
from mmengine.device import get_device

from ...branch.encoder import DEFAULT_ENCODER, OWN, TimmEncoder, name_and_file
from ...branch.guessing import TEACHER_SHARE, labelling_point
from ...branch.planning import FEWEST_BACKGROUNDS, tiles_an_image
from ...branch.settings import Look, StepSettings, settings_of
from ...branch.views import count_views, repeats_for
from ...core.config_tree import additions, encoders_of
from ...engine.resolve_branch import add_branch
from .step import SAVES, Plan, Step

BATCH, RATE, DECAY, HIGHEST_GRADIENT = 8, 3e-3, 0.05, 10
# Iterations grow with the root of the images. The base's own maps leave more to the head.
ITERATIONS, OWN_ITERATIONS, MOST_ITERATIONS = 40.0, 80.0, 20_000
THOROUGH_ITERATIONS = 3  # Times as many.
MOST_UNLABELLED = 3000
ENCODING_TIME = 0.5  # Its share of a time budget.


def plan_branch(step: Step, recipe: str, encoder: str | None, trains: bool, thorough: bool) -> Plan:
    """All but the model and the schedule, which `grow_model` adds."""
    cfg = step.config(step.with_old_images([]), BATCH, by_epoch=False)
    del cfg.train_dataloader.batch_sampler  # Maps are square.
    name, file = name_and_file(encoder or DEFAULT_ENCODER)
    cfg.branch = dict(encoder=file or name, frozen=recipe == 'frozen', thorough=thorough)
    if step.again:
        cfg.branch.improve = list(step.again)
    if step.unlabelled:
        cfg.branch.unlabelled = step.reader(step.unlabelled, [], max_images=MOST_UNLABELLED)
    if not trains:
        cfg.branch.update(train=False, more_shots=list(step.more))
    optimizer = dict(type='MuonAdamW', lr=RATE, betas=(0.9, 0.99), weight_decay=DECAY)
    cfg.optim_wrapper = dict(
        type='OptimWrapper', optimizer=optimizer, clip_grad=dict(max_norm=HIGHEST_GRADIENT)
    )
    cfg.train_cfg = dict(type='IterBasedTrainLoop', max_iters=None)
    cfg.default_hooks.checkpoint.interval = 1
    return Plan(recipe, cfg, [])


def _images(step: Step) -> int:
    available = (step.new_images if step.shots else len(step.data.records)) + step.old_images
    return min(available, step.new_images + max(step.new_images, FEWEST_BACKGROUNDS))


def _unlabelled(step: Step) -> int:
    return min(len(step.unlabelled.records), MOST_UNLABELLED) if step.unlabelled else 0


def grow_model(step: Step, cfg: Config) -> list[str]:
    """Puts the step into `cfg`, so that mmdet's calls build it from the file, and describes it."""
    records = None if step.shots or step.old_data else step.data.records
    add_branch(cfg, step.base.checkpoint, step.classes, records)
    reasons = []
    if step.again:
        reasons.append(
            f'Boxes of {step.again} that look like a false alarm in the data lose score.'
        )
    if step.new_images:
        reasons += _describe(settings := _last_step(cfg))
        reasons += _schedule(cfg, step, settings.look) if settings.head else []
    if step.more:
        reasons.append(f'The templates of {step.more} take in these boxes, beside their own.')
    return reasons


def _schedule(cfg: Config, step: Step, look: Look) -> list[str]:
    """Its length is the user's, if they have set one."""
    images, unlabelled = _images(step), _unlabelled(step)
    iterations = OWN_ITERATIONS if look.encoder == OWN else ITERATIONS
    iterations *= math.sqrt((images + unlabelled) * tiles_an_image(step.data.records, look))
    iterations *= THOROUGH_ITERATIONS if cfg.branch.thorough else 1
    iterations /= 1 - TEACHER_SHARE if unlabelled else 1
    total = cfg.train_cfg.max_iters or min(round(iterations), MOST_ITERATIONS)
    cfg.train_cfg.max_iters, cfg.default_hooks.checkpoint.interval = total, max(total // SAVES, 1)
    restart = max(labelling_point(total), 1) if unlabelled else 0
    warm_up = dict(type='LinearLR', start_factor=0.01, by_epoch=False, end=max(total // 20, 2))
    decay = dict(type='LinearLR', start_factor=1, end_factor=0.01, by_epoch=False)
    schedulers = [warm_up, dict(decay, begin=restart)]
    if restart:  # The rate also falls before the labelling, so that the labels are steady.
        rise = dict(type='MultiStepLR', milestones=[restart], gamma=100, by_epoch=False)
        schedulers[1:1] = [dict(decay, end=restart), rise]
    cfg.param_scheduler = schedulers
    reasons = [
        f'{total} iterations of batch {cfg.train_dataloader.batch_size}, for {images} images. '
        '--max-minutes shortens this.'
    ]
    if restart:
        reasons.append(f'After {restart} it labels {unlabelled} more, and learns from those too.')
    return reasons


def _last_step(cfg: Config) -> Any:
    return settings_of(list(cfg.model.steps.values())[-1])


def _describe(settings: StepSettings) -> list[str]:
    look, rules = settings.look, settings.rivalry
    if look.encoder == OWN:
        maps = "the detector's own maps"
    else:
        with torch.device('meta'):
            maps = f'the maps of {TimmEncoder(look.encoder).describe()}, at {look.size} pixels'
    if settings.head:
        reasons = [f'The model stays frozen. A small head learns the classes on {maps}.']
        reasons += ['With so few boxes, the model proposes objects too.'] * bool(settings.proposals)
    else:
        reasons = [
            f'Nothing trains. The model proposes objects, and templates check them on {maps}.'
        ]
    if look.tiles:
        sides = ' and '.join(map(str, look.tiles))
        reasons.append(f'The objects are small, so it also sees tiles of {sides} pixels.')
    if rules.overrules:
        reasons.append(
            'Where a new and an old class claim one object, the less likely loses score.'
        )
    else:
        reasons.append('Every box and score of the other classes stays the same.')
    if pairs := ', '.join(map(' and '.join, rules.overlapping)):
        reasons.append(f'As in your labels, these may share an object: {pairs}.')
    return reasons


def fetch_encoder(step: Step, cfg: Config) -> None:
    """Downloads the weights now, so that being offline shows before any work is done."""
    if 'branch' not in cfg or not step.new + step.again:
        return
    name, file = name_and_file(cfg.branch.encoder)
    if name not in (OWN, *encoders_of(additions(step.base.model))):
        TimmEncoder(name).load_pretrained(file)


def limit_views(cfg: Config, step: Step, seconds: float) -> tuple[float, list[str]]:
    """Encodes fewer views, if they would take much of a time budget. Returns their time too."""
    settings = _last_step(cfg)
    look, tiles = settings.look, tiles_an_image(step.data.records, settings.look)
    each, unlabelled = tiles * _seconds_a_view(settings, step), _unlabelled(step)
    views = count_views(_images(step), repeats_for(look.encoder == OWN, cfg.branch.thorough), tiles)
    views = min(views, cfg.branch.get('most_views', views))
    share = ENCODING_TIME * seconds / each / (views + unlabelled)
    if share >= 1:
        return each * (views + unlabelled), []
    cfg.branch.most_views = max(int(share * views), 1)
    if unlabelled:
        cfg.branch.unlabelled.max_images = max(int(share * unlabelled), 1)
    reason = f'Only {cfg.branch.most_views} of {views} views are encoded, for the time budget.'
    return ENCODING_TIME * seconds, [reason]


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
