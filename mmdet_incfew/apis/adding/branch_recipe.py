"""The `auto` and `frozen` recipes: freeze the model, propose with a branch, verify by templates."""

import math

from mmengine.config import Config

from ...core.config_tree import base_detector, branch_steps
from ...models.detectors.branches import can_share_branch
from ...models.layers.encoders import DEFAULT_ENCODER, OWN, TimmEncoder, name_and_file
from .step import SAVES, Plan, Step

EPOCHS = 8
MOST_ITERATIONS = 20_000
# However few the images, classes need iterations to be told apart.
FLOOR, FLOOR_PER_CLASS, HIGHEST_FLOOR = 350, 50, 1000
MOST_BACKGROUND = 1  # Images without a new class that lengthen training, for each one with.
# Adam's rate falls as the network grows: 2e-3 at 4 million weights, 1.3e-4 on Darknet-53.
RATE_TIMES_WEIGHTS = 8000
HIGHEST_RATE = 2e-3
LARGE_INPUT = 700  # From this long side on, a batch is 4 images and not 8.
SCALES = (0.7, 1.3)


def plan_branch(step: Step, recipe: str, encoder: str | None) -> Plan:
    batch = 4 if step.input_size >= LARGE_INPUT else 8
    cfg = step.config(step.with_old_images(step.train_pipeline(*SCALES)), batch, by_epoch=False)
    name, file = name_and_file(encoder or DEFAULT_ENCODER)
    cfg.branch = dict(encoder=file or name, frozen=recipe == 'frozen')
    source = "the detector's own features" if name == OWN else TimmEncoder(name).describe()
    reasons = [
        *_what_trains(step, recipe),
        f'Templates from {source} check each new box.',
        _set_schedule(cfg, step, batch),
        _set_optimizer(cfg, step),
    ]
    return Plan(recipe, cfg, reasons)


def _what_trains(step: Step, recipe: str) -> list[str]:
    earlier = branch_steps(step.base.model)
    if recipe == 'auto' and earlier and can_share_branch(base_detector(step.base.model)):
        how = (
            "The base stays frozen. The last step's branch learns the new classes too, so boxes "
            'of the classes that it has may shift; --recipe frozen rules that out.'
        )
    else:
        how = 'The model stays frozen. A copy of its neck and head learns the new classes.'
    if recipe == 'frozen':
        how += ' Every old box and score stays the same.'
    else:
        how += ' A sure box of a new class lowers the score of an old one on the same object.'
    counts = [data.counts for data in (step.data, step.old_data) if data]
    if labelled := sum(each[name] for each in counts for name in step.base.classes):
        return [how, f'{labelled} true boxes of old classes show what the new ones are not.']
    return [how]


def _set_schedule(cfg: Config, step: Step, batch: int) -> str:
    available = (step.new_images if step.shots else len(step.data.records)) + step.old_images
    images = min(available, (1 + MOST_BACKGROUND) * step.new_images)
    fewest = min(FLOOR + FLOOR_PER_CLASS * len(step.new), HIGHEST_FLOOR)
    iterations = min(max(math.ceil(EPOCHS * images / batch), fewest), MOST_ITERATIONS)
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
    if 'branch' not in cfg:
        return
    name, file = name_and_file(cfg.branch.encoder)
    if name not in (OWN, *(earlier['encoder'] for earlier in branch_steps(step.base.model))):
        TimmEncoder(name).load_pretrained(file)
