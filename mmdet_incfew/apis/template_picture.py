"""Templates among the RoI features of true boxes, in two dimensions."""

from pathlib import Path

import torch
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from mmdet.registry import DATASETS
from mmengine.config import Config
from torch import Tensor
from torch.nn import functional

from ..core import ClassList, InputError
from ..datasets.records import first_true_boxes, records_of
from ..inference import Predictor
from ..inference.roi_features import labelled_features
from ..report.captions import captions_for
from ..report.pictures import class_colour, save_figure

MOST_CLASSES = 20  # There are no more colours.


def picture_templates(cfg: Config, out: Path, boxes_per_class: int) -> None:
    """Draws the templates in `cfg.load_from` among boxes of the config's test set."""
    predictor = Predictor(cfg.load_from)
    templates = getattr(getattr(predictor.model, 'roi_head', None), 'templates', None)
    if templates is None or not templates.counts.any():
        raise InputError(f'{cfg.load_from} holds no templates.')
    taught = templates.counts.nonzero()[:MOST_CLASSES, 0].tolist()
    dataset = DATASETS.build(cfg.test_dataloader.dataset)
    in_data = [ClassList(dataset.metainfo['classes']).index(predictor.classes[i]) for i in taught]
    records = first_true_boxes(records_of(dataset), in_data, boxes_per_class)
    features, labels = labelled_features(predictor.model, predictor.pipeline, records)
    if len(features) < 2:
        raise InputError('The test set has too few boxes of the classes with templates.')
    points, stars = _project(features.cpu(), templates.means[taught].cpu())

    figure = Figure((7, 6), layout='constrained')
    axes = figure.add_subplot(xticks=[], yticks=[])
    axes.set_title('Test boxes (dots) and templates (stars), on two principal components')
    dots = []
    for index, (label, star) in enumerate(zip(in_data, stars, strict=True)):
        own = points[labels.cpu() == label]
        dots.append(axes.scatter(own[:, 0], own[:, 1], s=14, alpha=0.6, color=class_colour(index)))
        axes.scatter(
            star[0], star[1], s=320, marker='*', color=class_colour(index), ec='black', zorder=3
        )
    captions, font = captions_for(ClassList(predictor.classes[label] for label in taught))
    for text in axes.legend(dots, captions, prop=FontProperties(fname=font)).get_texts():
        text.set_parse_math(False)
    save_figure(figure, out)


def _project(features: Tensor, templates: Tensor) -> tuple[Tensor, Tensor]:
    """Unit vectors, since calibration compares directions."""
    features, templates = functional.normalize(features), functional.normalize(templates)
    centre = features.mean(dim=0)
    plane = torch.linalg.svd(features - centre, full_matrices=False).Vh[:2].T
    return (features - centre) @ plane, (templates - centre) @ plane
