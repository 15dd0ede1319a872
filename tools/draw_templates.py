"""Draws a checkpoint's class templates among the RoI features of test boxes."""

from pathlib import Path

from mmdet_incfew.apis.commands import config_parser, plain_errors, positive
from mmdet_incfew.apis.inspection import load_config
from mmdet_incfew.apis.template_picture import picture_templates

if __name__ == '__main__':
    parser = config_parser(__doc__)
    parser.add_argument('checkpoint')
    parser.add_argument('--out', type=Path, default=Path('templates.png'))
    parser.add_argument('--count', type=positive, default=50, help='how many boxes a class')
    args = parser.parse_args()
    options = {**(args.cfg_options or {}), 'load_from': args.checkpoint, 'train_dataloader': None}
    with plain_errors():
        picture_templates(load_config(args.config, options), args.out, args.count)
