"""Fits a YOLOv3 config's anchors to its training boxes, and prints the line to add."""

from mmdet_incfew.apis.commands import config_parser, plain_errors, positive
from mmdet_incfew.apis.inspection import load_config, print_anchors

if __name__ == '__main__':
    parser = config_parser(__doc__)
    parser.add_argument('--size', type=positive, help="the input's long side (default: the test's)")
    args = parser.parse_args()
    with plain_errors():
        print_anchors(load_config(args.config, args.cfg_options), args.size)
