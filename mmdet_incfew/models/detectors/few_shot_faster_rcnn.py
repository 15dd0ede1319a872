import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from mmdet.models.detectors import FasterRCNN
from mmdet.models.task_modules.samplers import RandomSampler
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import scale_boxes
from mmengine.dataset import pseudo_collate
from mmengine.logging import print_log
from mmengine.structures import InstanceData
from torch import Tensor, nn
from torch.nn import functional

from ...core.views import View
from ...upstream.mmcv_layouts import takes_channels_last
from ..roi_heads.features import box_features
from .view_cache import Entry, Sample, ViewCache

STORED_TYPE = torch.bfloat16  # Half the memory, and unlike float16 it cannot overflow.
TARGETS = ('labels', 'label_weights', 'bbox_targets', 'bbox_weights')


@MODELS.register_module()
class FewShotFasterRCNN(FasterRCNN):
    """Faster R-CNN, with the same weights, that does frozen work once and shows its proposals.

    On a `FixedViewsDataset` it caches the backbone's maps while the backbone is frozen, or every
    RoI's features and targets while only the two predictors train.

    Args:
        cache_gb: The most main memory that the cache takes, in each process.
    """

    def __init__(
        self, cache_gb: float = 4.0, data_preprocessor: dict[str, Any] | None = None, **kwargs: Any
    ) -> None:
        preprocessor = {**(data_preprocessor or {}), 'type': 'ViewDataPreprocessor'}
        super().__init__(data_preprocessor=preprocessor, **kwargs)
        self.cache_gb = cache_gb
        self._cache: ViewCache | None = None

    def predict(
        self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample], rescale: bool = True
    ) -> list[DetDataSample]:
        """Also sets `pred_proposals`, in the same pixels as the detections, for the metrics."""
        maps = self.extract_feat(batch_inputs)
        proposals = self.rpn_head.predict(maps, batch_data_samples, rescale=False)
        found = self.roi_head.predict(maps, proposals, batch_data_samples, rescale=rescale)
        for sample, proposed in zip(batch_data_samples, proposals, strict=True):
            if sample.get('flip'):  # A view of test-time augmentation: only detections turn back.
                continue
            factors = [1 / factor for factor in sample.scale_factor] if rescale else [1.0, 1.0]
            sample.pred_proposals = InstanceData(bboxes=scale_boxes(proposed.bboxes, factors))
        return self.add_pred_to_datasample(batch_data_samples, found)

    def extract_feat(self, batch_inputs: Tensor | list[Tensor]) -> tuple[Tensor, ...]:
        """Takes images, or the backbone's maps."""
        if isinstance(batch_inputs, Tensor):
            return super().extract_feat(batch_inputs)
        return self.neck(batch_inputs) if self.with_neck else tuple(batch_inputs)

    def loss(self, batch_inputs: Tensor | None, batch_data_samples: list[Any]) -> dict[str, Any]:
        if batch_inputs is not None:
            return super().loss(batch_inputs, batch_data_samples)
        views: list[View] = batch_data_samples
        if self._only_predictors_train():
            return self._loss_from_rois(self._cached(views, self._encode_rois, 'RoI features'))
        if _is_frozen(self.backbone.modules()):
            return self._loss_from_maps(self._cached(views, self._encode_maps, 'backbone maps'))
        self._cache = None
        return super().loss(*self._preprocess([view.load() for view in views]))

    def _only_predictors_train(self) -> bool:
        head = self.roi_head.bbox_head
        predictors = (head.fc_cls, head.fc_reg)
        # Otherwise the predictors read different features, or the sampler needs the live model.
        own_layers = any(
            len(getattr(head, name, ()))
            for name in ('cls_fcs', 'reg_fcs', 'cls_convs', 'reg_convs')
        )
        return (
            not own_layers
            and type(self.roi_head.bbox_sampler) is RandomSampler
            and _is_frozen(module for module in self.modules() if module not in predictors)
        )

    def _cached(
        self, views: list[View], encode: Callable[[Sample], Entry], what: str
    ) -> list[Entry]:
        # Another encoder means that a part which this cache depends on has been released.
        if self._cache is None or self._cache.encode != encode:
            print_log(f'Caching {what}, in up to {self.cache_gb} GB.', 'current')
            self._cache = ViewCache(encode, self.cache_gb * 1e9)
        return [self._cache[view] for view in views]

    def _preprocess(self, samples: list[Sample]) -> tuple[Tensor, list[DetDataSample]]:
        batch = self.data_preprocessor(pseudo_collate(samples), training=True)
        return batch['inputs'], batch['data_samples']

    @torch.no_grad()
    def _encode_maps(self, sample: Sample) -> Entry:
        images, (labelled,) = self._preprocess([sample])
        if takes_channels_last(self):
            images = images.contiguous(memory_format=torch.channels_last)
        maps = self.backbone(images)
        return dict(maps=[level.to('cpu', STORED_TYPE) for level in maps], sample=labelled)

    def _loss_from_maps(self, entries: list[Entry]) -> dict[str, Any]:
        device = self.data_preprocessor.device
        levels = zip(*(entry['maps'] for entry in entries), strict=True)
        maps = [_padded_batch(level).to(device, torch.float32) for level in levels]
        return super().loss(maps, [entry['sample'] for entry in entries])

    @torch.no_grad()
    def _encode_rois(self, sample: Sample) -> Entry:
        """The features and targets of every RoI that the sampler could pick, positives first."""
        images, (labelled,) = self._preprocess([sample])
        maps = self.extract_feat(images)
        proposal_cfg = self.train_cfg.get('rpn_proposal', self.test_cfg.rpn)
        (proposals,) = self.rpn_head.predict_by_feat(
            *self.rpn_head(maps), batch_img_metas=[labelled.metainfo], cfg=proposal_cfg
        )
        proposals.priors = proposals.pop('bboxes')
        truth = labelled.gt_instances
        assigned = self.roi_head.bbox_assigner.assign(proposals, truth, labelled.ignored_instances)
        take_all = copy.copy(self.roi_head.bbox_sampler)
        take_all.num, take_all.pos_fraction, take_all.neg_pos_ub = (
            len(proposals) + len(truth),
            1,
            -1,
        )
        rois = take_all.sample(assigned, proposals, truth)
        targets = self.roi_head.bbox_head.get_targets([rois], self.roi_head.train_cfg)
        features = box_features(self.roi_head, maps, [rois.priors]).to(STORED_TYPE)
        columns = dict(zip(TARGETS, targets, strict=True), features=features, boxes=rois.priors)
        return dict(columns={k: v.cpu() for k, v in columns.items()}, positives=len(rois.pos_inds))

    def _loss_from_rois(self, entries: list[Entry]) -> dict[str, Any]:
        """The box head's losses. The RPN's are left out, since nothing could lower them."""
        picks = [(entry['columns'], self._sample_rois(entry)) for entry in entries]
        batch = {
            name: torch.cat([columns[name].index_select(0, rows) for columns, rows in picks]).to(
                self.data_preprocessor.device
            )
            for name in entries[0]['columns']
        }
        head, features = self.roi_head.bbox_head, batch.pop('features').float()
        rois = functional.pad(batch.pop('boxes'), (1, 0))
        return head.loss(head.fc_cls(features), head.fc_reg(features), rois, **batch)

    def _sample_rois(self, entry: Entry) -> Tensor:
        """The rows that `RandomSampler` would pick."""
        sampler, available = self.roi_head.bbox_sampler, entry['positives']
        positives = torch.randperm(available)[: int(sampler.num * sampler.pos_fraction)]
        wanted = sampler.num - len(positives)
        if sampler.neg_pos_ub >= 0:
            wanted = min(wanted, int(sampler.neg_pos_ub * max(len(positives), 1)))
        negatives = torch.randperm(len(entry['columns']['labels']) - available)[:wanted]
        return torch.cat([positives, available + negatives])


def _is_frozen(modules: Iterable[nn.Module]) -> bool:
    """Whether none of these modules has a weight that trains, or statistics that move."""
    return not any(
        (module.training and 'running_mean' in module._buffers)
        or any(
            weight is not None and weight.requires_grad for weight in module._parameters.values()
        )
        for module in modules
    )


def _padded_batch(maps: Sequence[Tensor]) -> Tensor:
    """(1, C, h, w) maps to one (N, C, H, W), with zeros at the right and the bottom."""
    height, width = (max(level.size(axis) for level in maps) for axis in (2, 3))
    return torch.cat(
        [functional.pad(m, (0, width - m.size(3), 0, height - m.size(2))) for m in maps]
    )
