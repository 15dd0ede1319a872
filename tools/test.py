"""usage: mim test mmdet_incfew CONFIG --checkpoint FILE_OR_WORK_DIR [--work-dir DIR]
                 [--out FILE.pkl] [--show] [--show-dir DIR] [--wait-time SECONDS] [--tta]
                 [--cfg-options KEY=VALUE ...] [--launcher LAUNCHER]

Tests with mmdet's own script and flags. It takes any mmdet config."""

import sys

if __name__ == '__main__':
    # mim asks for the help before every run, so it must not wait for torch.
    if {'-h', '--help'} & set(sys.argv):
        print(__doc__)
    else:
        from mmdet_incfew.apis import stock_scripts

        stock_scripts.test()
