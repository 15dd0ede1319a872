"""The `auto` and `frozen` recipes: freeze the model, propose with a branch, verify by templates."""

import math
import time
from typing import Any

import torch
from mmengine.config import Config
from mmengine.device import get_device

from ...core.config_tree import branch_steps
from ...core.evidence import FEW_BOXES
from ...engine.hooks.branch import TEMPLATE_IMAGES
from ...engine.resolve_branch import shares_branch
from ...inference.examples import FEWEST_IMAGES
from ...models.layers.encoders import DEFAULT_ENCODER, OWN, TimmEncoder, name_and_file
from .step import SAVES, Plan, Step

EPOCHS, OWN_EPOCHS = 4, 8  # Weaker templates leave more to the branch.
OWN_TEMPLATE_IMAGES = 200  # They cost little without an encoder.
MOST_ITERATIONS = 20_000
# However few the images, classes need iterations to be told apart.
FLOOR, FLOOR_PER_CLASS, HIGHEST_FLOOR = 350, 50, 1000
ITERATIONS_PER_BOX, LOWEST_FLOOR = 3, 20  # More would only learn a few shots by heart.
TEMPLATE_TIME = 0.3  # Their share of a time budget.
MOST_BACKGROUND = 1  # Images without a new class that lengthen training, for each one with.
# Adam's rate falls as the network grows: 2e-3 at 4 million weights, 1.3e-4 on Darknet-53.
RATE_TIMES_WEIGHTS = 8000
HIGHEST_RATE = 2e-3
LARGE_INPUT = 700  # From this long side on, a batch is 4 images and not 8.
SCALES = (0.7, 1.3)


def plan_branch(step: Step, recipe: str, encoder: str | None, trains: bool) -> Plan:
    batch = 4 if step.input_size >= LARGE_INPUT else 8
    cfg = step.config(step.with_old_images(step.train_pipeline(*SCALES)), batch, by_epoch=False)
    name, file = name_and_file(encoder or DEFAULT_ENCODER)
    cfg.branch = dict(encoder=file or name, frozen=recipe == 'frozen')
    if name == OWN:
        cfg.branch.template_images = OWN_TEMPLATE_IMAGES
    if not trains:
        cfg.branch.update(train=False, more_shots=list(step.more))
    elif step.few_shot:  # A few images could not hold a shared branch to its earlier classes.
        cfg.branch.share = False
    reasons = _what_trains(step, cfg) if step.new else []
    if step.new:
        with torch.device('meta'):
            source = "the detector's own features" if name == OWN else TimmEncoder(name).describe()
        reasons.append(f'Templates from {source} check each new box.')
    if step.more:
        reasons.append(f'The templates of {step.more} take in these boxes, beside their own.')
    if trains:
        epochs = OWN_EPOCHS if name == OWN else EPOCHS
        reasons += [_set_schedule(cfg, step, epochs), _set_optimizer(cfg, step)]
    return Plan(recipe, cfg, reasons)


def _what_trains(step: Step, cfg: Config) -> list[str]:
    if not cfg.branch.get('train', True):
        how = 'Nothing trains. The model proposes whatever looks like an object.'
    elif shares_branch(cfg, branch_steps(step.base.model)):
        how = (
            "The base stays frozen. The last step's branch learns the new classes too, so boxes "
            'of the classes that it has may shift; --recipe frozen rules that out.'
        )
    else:
        how = 'The model stays frozen. A copy of its neck and head learns the new classes.'
    if cfg.branch.frozen:
        how += ' Every old box and score stays the same.'
    elif cfg.branch.get('train', True) and step.boxes_per_class > FEW_BOXES:
        how += ' A sure box of a new class lowers the score of an old one on the same object.'
    counts = [data.counts for data in (not step.shots and step.data, step.old_data) if data]
    if labelled := sum(each[name] for each in counts for name in step.base.classes):
        return [how, f'{labelled} true boxes of old classes show what the new ones are not.']
    return [how]


def _set_schedule(cfg: Config, step: Step, epochs: int) -> str:
    batch = cfg.train_dataloader.batch_size
    available = (step.new_images if step.shots else len(step.data.records)) + step.old_images
    images = min(available, (1 + MOST_BACKGROUND) * step.new_images)
    fewest = min(FLOOR + FLOOR_PER_CLASS * len(step.new), HIGHEST_FLOOR)
    fewest = min(fewest, max(ITERATIONS_PER_BOX * step.total_boxes, LOWEST_FLOOR))
    iterations = min(max(math.ceil(epochs * images / batch), fewest), MOST_ITERATIONS)
    cfg.train_cfg = dict(type='IterBasedTrainLoop', max_iters=iterations)
    cfg.default_hooks.checkpoint.interval = iterations // SAVES
    cfg.param_scheduler = [
        dict(type='LinearLR', start_factor=0.01, by_epoch=False, end=iterations // 20),
        dict(type='CosineAnnealingLR', eta_min_ratio=0.01, by_epoch=False),
    ]
    return (
        f'{iterations} iterations of batch {batch}, for {images} images and {len(step.new)} new '
        f'class(es) at {step.input_size} pixels. --max-minutes shortens this.'
    )


def _set_optimizer(cfg: Config, step: Step) -> str:
    weights = sum(parameter.numel() for parameter in step.network.parameters())
    rate = float(f'{min(RATE_TIMES_WEIGHTS / weights, HIGHEST_RATE):.1e}')
    # New rows start from nothing, in a network of any size.
    faster = {name: dict(lr_mult=round(HIGHEST_RATE / rate, 1)) for name in step.predictors}
    cfg.optim_wrapper = dict(
        type='AmpOptimWrapper',
        optimizer=dict(type='AdamW', lr=rate, weight_decay=0.05),
        paramwise_cfg=dict(custom_keys=faster, bypass_duplicate=True),
        clip_grad=dict(max_norm=35),
    )
    return f'AdamW at {rate:g}, for a base of {weights / 1e6:.1f} million weights.'


def fetch_encoder(step: Step, cfg: Config) -> None:
    """Downloads the weights now, so that being offline shows before any work is done."""
    if 'branch' not in cfg or not step.new:
        return
    name, file = name_and_file(cfg.branch.encoder)
    if name not in (OWN, *(earlier['encoder'] for earlier in branch_steps(step.base.model))):
        TimmEncoder(name).load_pretrained(file)


def limit_templates(cfg: Config, step: Step, seconds: float) -> list[str]:
    """Builds the templates from fewer images, if they would take much of a time budget."""
    name, _ = name_and_file(cfg.branch.encoder)
    network: Any = step.network.backbone if name == OWN else TimmEncoder(name)
    network.to(get_device()).eval()
    image = torch.zeros(3, *[step.input_size or LARGE_INPUT] * 2, device=get_device())
    with torch.no_grad():
        for _ in range(2):  # The first pass is slow.
            start = time.perf_counter()
            network(image[None] if name == OWN else image)[-1].cpu()
            each = time.perf_counter() - start
    images = max(int(TEMPLATE_TIME * seconds / each / len(step.new)), FEWEST_IMAGES)
    if images >= cfg.branch.get('template_images', TEMPLATE_IMAGES):
        return []
    cfg.branch.template_images = images
    return [f'Templates from up to {images} images a class, for the time budget.']
