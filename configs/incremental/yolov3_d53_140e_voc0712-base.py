# The paper's old model, on VOC 2007 and 2012.
_base_ = './yolov3_d53_140e_voc07-base.py'

train_dataloader = dict(
    dataset=dict(
        ann_file=['VOC2007/ImageSets/Main/trainval.txt', 'VOC2012/ImageSets/Main/trainval.txt']
    )
)
