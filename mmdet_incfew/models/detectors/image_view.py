from mmdet.models import BaseDetector
from mmdet.structures import DetDataSample
from torch import Tensor

from ..layers.encoders import OWN, own_features


class ImageView:
    """One image of a batch. Each of the model's encoders looks at it once, if asked."""

    def __init__(
        self, model: BaseDetector, pixels: Tensor, maps: list[Tensor], sample: DetDataSample
    ) -> None:
        self._model, self._pixels, self._maps, self._sample = model, pixels, maps, sample
        self._features: dict[str, Tensor] = {}

    def size(self, original: bool = True) -> Tensor:
        """Width, height, width, height: of the file, or of its unpadded part of the input."""
        factors = (1, 1) if original else self._sample.get('scale_factor', (1, 1))
        height, width = self._sample.ori_shape[:2]
        return self._pixels.new_tensor([width * factors[0], height * factors[1]]).repeat(2)

    def in_shares(self, boxes: Tensor) -> Tensor:
        """Boxes in the input's pixels, as shares of the image's sides."""
        return (boxes.float() / self.size(original=False)).clamp(0, 1)

    def features(self, encoder: str) -> Tensor:
        if encoder not in self._features:
            self._features[encoder] = self._encode(encoder)
        return self._features[encoder]

    def _encode(self, encoder: str) -> Tensor:
        width, height = self.size(original=False)[:2].round().int().tolist()
        if encoder == OWN:
            padded = self._pixels.shape[1:]
            return own_features(self._maps, (height / padded[0], width / padded[1]))
        image, preprocessor = (
            self._pixels[:, :height, :width].float(),
            self._model.data_preprocessor,
        )
        if preprocessor._enable_normalize:
            image = image * preprocessor.std + preprocessor.mean
        rgb = image if preprocessor._channel_conversion else image.flip(0)
        return self._model.encoder(encoder)(rgb / 255)
