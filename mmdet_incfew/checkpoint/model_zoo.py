"""mmdet's model zoo. Most of its files date from mmdet 2, and hold no config that mmdet 3 reads."""

from pathlib import Path

from mmengine import load

from ..upstream.config_inheritance import CONFIG_FOLDERS


def zoo_config(checkpoint: str) -> Path | None:
    """Today's config for a checkpoint that still has its download's name, which ends in a hash."""
    ending = f'/{Path(checkpoint).name}'
    for metafile in sorted(CONFIG_FOLDERS['mmdet'].glob('*/metafile.yml')):
        if ending in metafile.read_text('utf-8'):  # Far quicker than parsing a hundred files.
            for model in load(metafile)['Models']:
                if str(model.get('Weights')).endswith(ending):
                    return CONFIG_FOLDERS['mmdet'].parent / model['Config']
    return None
