"""A real COCO model as the base: DETR ResNet-50 (Carion et al., 2020), converted from the hub.

`incfew add` gives it a set's classes, and reports its own on COCO images before and after.
"""

import json
import re
from argparse import ArgumentParser
from pathlib import Path

import torch
from command_runs import shared_encodings
from huggingface_hub import hf_hub_download
from mmdet.datasets import CocoDataset
from mmengine.hub import get_config
from safetensors.torch import load_file
from torch import Tensor

from mmdet_incfew import add_classes

REPOSITORY, CONFIG = 'facebook/detr-resnet-50', 'mmdet::detr/detr_r50_8xb2-150e_coco.py'
# In this order, from the hub's names to mmdet's.
RENAMED = {
    r'^model\.': '',
    r'conv_encoder\.model\.': '',
    'input_projection': 'neck.convs.0.conv',
    'query_position_embeddings': 'query_embedding',
    'self_attn_layer_norm': 'norms.0',
    'encoder_attn_layer_norm': 'norms.1',
    r'(encoder.*)final_layer_norm': r'\1norms.1',
    'final_layer_norm': 'norms.2',
    r'self_attn\.': 'self_attn.attn.',
    r'encoder_attn\.': 'cross_attn.attn.',
    'fc1': 'ffn.layers.0.0',
    'fc2': 'ffn.layers.1',
    'layernorm': 'post_norm',
    'class_labels_classifier': 'bbox_head.fc_cls',
    r'bbox_predictor\.layers\.0': 'bbox_head.reg_ffn.layers.0.0',
    r'bbox_predictor\.layers\.1': 'bbox_head.reg_ffn.layers.1',
    r'bbox_predictor\.layers\.2': 'bbox_head.fc_reg',
}


def convert(file: Path) -> None:
    weights: dict[str, Tensor] = {}
    for key, value in load_file(hf_hub_download(REPOSITORY, 'model.safetensors')).items():
        for pattern, replacement in RENAMED.items():
            key = re.sub(pattern, replacement, key)
        weights[key] = value
    for key in [key for key in weights if 'q_proj' in key]:
        parts = [weights.pop(key.replace('q_proj', f'{part}_proj')) for part in 'qkv']
        weights[key.replace('q_proj.', 'in_proj_')] = torch.cat(parts)
    classes = CocoDataset.METAINFO['classes']
    ids = json.loads(Path(hf_hub_download(REPOSITORY, 'config.json')).read_text())['label2id']
    for key in ('bbox_head.fc_cls.weight', 'bbox_head.fc_cls.bias'):
        weights[key] = weights[key][[*(ids[name] for name in classes), -1]]  # Last is background.
    meta = dict(cfg=get_config(CONFIG).pretty_text, dataset_meta=dict(classes=classes))
    torch.save(dict(state_dict=weights, meta=meta), file)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument('data', type=Path, help='the set to add')
    parser.add_argument('coco', type=Path, help='labelled COCO images')
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/benchmarks/coco_base'))
    parser.add_argument('--shots', type=int, help='boxes a class')
    args = parser.parse_args()
    args.work_dir.mkdir(parents=True, exist_ok=True)
    if not (base := args.work_dir / 'detr.pth').is_file():
        convert(base)
    add_classes(
        base, args.data, args.work_dir / 'grown', val=args.coco, shots=args.shots, resume=True
    )


if __name__ == '__main__':
    with shared_encodings():
        main()
