"""Draws a step's true boxes with the pseudo labels that it keeps and drops."""

from pathlib import Path

from mmdet_incfew.apis.commands import config_parser, plain_errors, positive
from mmdet_incfew.apis.inspection import load_config, picture_pseudo_labels

if __name__ == '__main__':
    parser = config_parser(__doc__)
    parser.add_argument('--out', type=Path, default=Path('pseudo_labels.png'))
    parser.add_argument('--count', type=positive, default=12, help='how many images')
    parser.add_argument('--seed', type=int, default=0, help='draws other images')
    args = parser.parse_args()
    with plain_errors():
        cfg = load_config(args.config, args.cfg_options)
        picture_pseudo_labels(cfg, args.out, args.count, args.seed)
