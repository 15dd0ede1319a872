"""The `incfew` command. It sits outside the package so that help and typos need not load torch."""

import os
import sys
import warnings
from argparse import ArgumentParser, ArgumentTypeError
from io import TextIOWrapper
from typing import Any

FORMATS = 'COCO, VOC, YOLO, CVAT or LabelMe labels: their folder, or the file that lists them'
SOME_SKIPPED = 3  # The exit status. An error gives 1, and wrong arguments 2.


def existing(path: str) -> str:
    if '://' not in path and not os.path.exists(os.path.expanduser(path)):
        raise ArgumentTypeError(f'{path} does not exist')
    return path


def option(text: str) -> str:
    if '=' not in text:
        raise ArgumentTypeError(f'{text!r} is not KEY=VALUE')
    return text


def renaming(text: str) -> tuple[str, str]:
    old, equals, new = text.partition('=')
    if not equals:
        raise ArgumentTypeError(f'{text!r} is not OLD=NEW')
    return old, new


def path(text: str, metavar: str = 'DATA') -> dict[str, Any]:
    return dict(metavar=metavar, type=existing, help=text)


def flag(text: str) -> dict[str, Any]:
    return dict(action='store_true', help=text)


# Each argument, by the name that the commands below give it. What follows a colon is not shown.
ARGUMENTS: dict[str, dict[str, Any]] = {
    'checkpoint': path('an mmdet checkpoint, or an earlier model.pth', 'CHECKPOINT'),
    'data': path(FORMATS),
    'images': dict(path('photos of old and new classes', 'IMAGE_OR_FOLDER'), nargs='+'),
    'images:videos': dict(path('video files too', 'IMAGE_OR_FOLDER'), nargs='+'),
    'names': dict(metavar='OLD=NEW', nargs='+', type=renaming),
    'classes': dict(metavar='CLASS', nargs='+'),
    '--out': dict(metavar='DIR', required=True, help='the folder for the result'),
    '--out:drawings': dict(metavar='DIR', help='draw the boxes into this folder'),
    '--out:onnx': dict(metavar='FILE', required=True, help='such as model.onnx'),
    '--val': path('labelled images to measure AP on'),
    '--data': path('labelled images to learn from too; their labels win'),
    '--old-data': path('images of the old classes, labelled or not'),
    '--unlabelled': path('more images to learn from, without labels'),
    '--against': path('another model to compare with', 'CHECKPOINT'),
    '--student': path("a stock model to teach (default: the teacher's base)", 'CHECKPOINT'),
    '--classes': dict(metavar='NAME', nargs='+', help='teach only these'),
    '--shots': dict(metavar='K', type=int, help='use K boxes of each new class'),
    '--recipe': dict(
        choices=('auto', 'paper', 'frozen'),
        default='auto',
        help='auto adds a step to the frozen model; frozen also keeps every old score exactly as '
        'it is; paper is the published method',
    ),
    '--encoder': dict(
        metavar='own|NAME|FILE',
        help="whose maps the step reads: the detector's own, or a timm model's "
        '(default: DINOv2-S, an 88 MB download)',
    ),
    '--no-train': flag(
        'build templates only, in seconds; also gives more shots to classes added earlier'
    ),
    '--thorough': flag(
        'a larger input, more views and longer training, for several times the time'
    ),
    '--seed': dict(metavar='N', type=int, default=0, help='for training and the shots'),
    '--resume': flag('finish the run in DIR'),
    '--overwrite': flag('replace the earlier result'),
    '--max-minutes': dict(metavar='M', type=float, help='shorten training to fit'),
    '--cfg-options': dict(
        metavar='KEY=VALUE', nargs='+', type=option, help='change the config that is written'
    ),
    '--dry-run': flag('print the plan and stop'),
    '--json': flag('print it as JSON'),
    '--json:file': dict(metavar='FILE', dest='json_file', help='write the boxes as JSON'),
    '--score-thr': dict(metavar='T', type=float, help="replaces the model's own threshold"),
    '--labels': dict(choices=('coco', 'yolo', 'voc'), help='write labels into DIR, not drawings'),
    '--size': dict(metavar=('W', 'H'), nargs=2, type=int, help="fix the input's shape"),
    '--steps-only': flag('only the added classes, which works on any base'),
    '--config': path("the checkpoint's mmdet config, if it holds none", 'FILE'),
    '--device': dict(help='cpu, cuda or cuda:N (default: the GPU, if any)'),
}
TRAINING = '--seed --resume --overwrite --max-minutes --cfg-options --dry-run --device'
STEP = 'data --out --val --classes --encoder --unlabelled --thorough'
# Each command's function, its help, and its arguments beside `checkpoint` and `--config`.
COMMANDS = {
    'add': (
        'add_classes',
        'add the classes in DATA to a detector',
        f'{STEP} --shots --recipe --no-train --old-data {TRAINING}',
    ),
    'detect': (
        'detect',
        'run a detector on images or videos',
        'images:videos --out:drawings --json:file --score-thr --labels --device',
    ),
    'eval': ('evaluate', 'report how good a detector is', 'data --out --against --device'),
    'improve': ('improve', 'teach its own classes again, from DATA', f'{STEP} {TRAINING}'),
    'info': ('info', 'show its classes, steps and size', '--json'),
    'rename': ('rename_classes', 'give classes other names', 'names --out --overwrite'),
    'remove': ('remove_classes', 'take classes out', 'classes --out --overwrite'),
    'export': ('export', 'write one ONNX file', '--out:onnx --size --steps-only --overwrite'),
    'distil': (
        'distil',
        'teach all its classes to a plain mmdet model',
        f'images --out --data --val --student {TRAINING}',
    ),
}


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog='incfew', description='Teach new classes to a trained detector.')
    commands = parser.add_subparsers(dest='command', required=True)
    for name, (_, text, keys) in COMMANDS.items():
        command = commands.add_parser(name, help=text, description=text)
        again = command.add_mutually_exclusive_group() if '--resume' in keys else command
        for key in f'checkpoint {keys} --config'.split():
            place = again if key in ('--resume', '--overwrite') else command
            place.add_argument(key.partition(':')[0], **ARGUMENTS[key])
    return parser


def main(argv: list[str] | None = None) -> None:
    arguments: dict[str, Any] = vars(build_parser().parse_args(argv))
    command = arguments.pop('command')
    if isinstance(sys.stdout, TextIOWrapper):  # A class's name may not fit the terminal's encoding.
        sys.stdout.reconfigure(errors='backslashreplace')
    if not sys.warnoptions:  # OpenMMLab's deprecations are nothing that a user can mend.
        warnings.filterwarnings('ignore', category=FutureWarning)
        warnings.filterwarnings('ignore', '(?s).*(deprecat|(future|upcoming) (release|version))')

    import mmdet_incfew
    from mmdet_incfew.apis import printing
    from mmdet_incfew.apis.commands import parse_cfg_options, plain_errors
    from mmdet_incfew.collector import freeze_imports

    freeze_imports()
    try:
        with plain_errors():
            if 'cfg_options' in arguments:
                arguments['cfg_options'] = parse_cfg_options(arguments['cfg_options'])
            if command == 'info':
                printing.print_info(**arguments)
            elif command == 'detect':
                if printing.print_detections(**arguments):
                    sys.exit(SOME_SKIPPED)
            else:
                getattr(mmdet_incfew, COMMANDS[command][0])(**arguments)
    except KeyboardInterrupt:
        sys.exit('\nStopped.' + (' Add --resume to go on.' if 'resume' in arguments else ''))
