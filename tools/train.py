"""usage: mim train mmdet_incfew CONFIG [--work-dir DIR] [--resume [CHECKPOINT]] [--amp]
                  [--auto-scale-lr] [--cfg-options KEY=VALUE ...] [--launcher LAUNCHER]

Trains with mmdet's own script and flags."""

import sys

if __name__ == '__main__':
    # mim asks for the help before every run, so it must not wait for torch.
    if {'-h', '--help'} & set(sys.argv):
        print(__doc__)
    else:
        from mmdet_incfew.apis import stock_scripts

        stock_scripts.train()
