# VOC 2007 trainval at a long side of 320; `mim run mmdet_incfew make_voc_small` makes it.
_base_ = './voc.py'

data_root = 'data/voc-small'
val_dataloader = dict(num_workers=0, dataset=dict(ann_file='VOC2007/ImageSets/Main/small_val.txt'))
test_dataloader = val_dataloader
