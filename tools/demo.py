"""Trains a tiny detector on generated shapes, and teaches it more classes."""

from argparse import ArgumentParser
from pathlib import Path

from mmdet_incfew.apis.demo import run_demo

if __name__ == '__main__':
    parser = ArgumentParser(description=__doc__)
    parser.add_argument('--out', type=Path, default=Path('work_dirs/demo'))
    run_demo(parser.parse_args().out)
