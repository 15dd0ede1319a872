"""mmdet's model zoo. Most of its files date from mmdet 2, and hold no config that mmdet 3 reads."""

import re
from pathlib import Path
from urllib.parse import unquote

from mmengine import load

from ..core.config_tree import walk
from ..upstream.config_inheritance import CONFIG_FOLDERS

# No metafile lists these. By the file's name up to its date.
VOC_CONFIGS = {
    'faster_rcnn_r50_caffe_c4_mstrain_18k_voc0712': 'faster-rcnn_r50-caffe-c4_ms-18k_voc0712.py',
    'faster_rcnn_r50_fpn_1x_voc0712': 'faster-rcnn_r50_fpn_1x_voc0712.py',
    'retinanet_r50_fpn_1x_voc0712': 'retinanet_r50_fpn_1x_voc0712.py',
    'ssd300_voc0712': 'ssd300_voc0712.py',
    'ssd512_voc0712': 'ssd512_voc0712.py',
}


def zoo_config(checkpoint: str) -> Path | None:
    """Today's config for a checkpoint that still has its download's name, which ends in a hash."""
    configs, name = CONFIG_FOLDERS['mmdet'], Path(checkpoint).name
    if (dated := re.fullmatch(r'(\w+?)_[\d_]+-[0-9a-f]{8}\.pth', name)) and dated[1] in VOC_CONFIGS:
        return configs / 'pascal_voc' / VOC_CONFIGS[dated[1]]
    for metafile in sorted(configs.glob('*/metafile.yml')):
        if f'/{name}' in metafile.read_text('utf-8'):  # Far quicker than parsing a hundred files.
            for model in walk(load(metafile)):
                if str(model.get('Weights')).endswith(f'/{name}'):
                    # Some state a wrong folder, or quote it as in a URL.
                    stated = configs.parent / unquote(model['Config'])
                    return next(
                        filter(Path.is_file, (stated, metafile.with_name(stated.name))), None
                    )
    return None
