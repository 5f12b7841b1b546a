"""What is known of the built-in data sets and networks without loading them."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class DataFacts:
    """Enough of a data set to check a study against it and to name its models."""

    name: str  # a built-in name, or "data-" and the fingerprint of a user's training examples
    pool_size: int
    test_size: int
    input_shape: tuple[int, ...]
    num_outputs: int
    augment: bool = False
    regression: bool = False
    test_fingerprint: str = ""  # for a user's data, whose test examples can change on their own
    far_from_zero: bool = False  # so that padding its images with zeros would ruin them
    standardized_targets: bool = False
    off_centre_targets: bool = False  # that are not standardised, though the study would allow it
    bytes_per_number: int = 1  # of the inputs, as they are stored

    @property
    def input_bytes(self) -> int:
        return (self.pool_size + self.test_size) * math.prod(self.input_shape) * self.bytes_per_number

    @property
    def key(self) -> str:
        """Names the prepared copy, which holds both the training and the test examples."""
        return f"{self.name}-{self.test_fingerprint}" if self.test_fingerprint else self.name


DATASETS = {
    facts.name: facts
    for facts in (
        DataFacts("digits", 1200, 597, (1, 8, 8), 10),
        DataFacts("mnist", 60_000, 10_000, (1, 28, 28), 10),
        DataFacts("fashion_mnist", 60_000, 10_000, (1, 28, 28), 10),
        DataFacts("cifar10", 50_000, 10_000, (3, 32, 32), 10, augment=True),
        DataFacts("cifar100", 50_000, 10_000, (3, 32, 32), 100, augment=True),
    )
}

SEVERITIES = 5
POOLED_CORRUPTIONS = (
    "gaussian_noise", "shot_noise", "impulse_noise", "defocus_blur", "glass_blur", "motion_blur", "zoom_blur",
    "snow", "frost", "fog", "brightness", "contrast", "elastic_transform", "pixelate", "jpeg_compression",
)  # fmt: skip
CORRUPTIONS = (*POOLED_CORRUPTIONS, "speckle_noise", "gaussian_blur", "spatter", "saturate")


@dataclass(frozen=True)
class NetworkFacts:
    """The last three are counted at width 64, and serve only estimates."""

    family: str
    depth: int
    shrinks: int  # by which factor the side of the image falls before the last batch norm
    parameters: int  # per squared width
    multiplies: int  # per squared width and 32 × 32 image
    activations: int  # outputs of convolutions, per width and 32 × 32 image


NETWORKS = {
    "resnet18": NetworkFacts("resnet", 18, 8, 2_700, 136_000, 9_600),
    "resnet34": NetworkFacts("resnet", 34, 8, 5_200, 283_000, 16_000),
    "resnet50": NetworkFacts("resnet", 50, 8, 7_500, 430_000, 20_100),
    "resnet26b": NetworkFacts("bottleneck", 26, 8, 3_400, 178_000, 34_400),
    "resnet38b": NetworkFacts("bottleneck", 38, 8, 4_900, 248_000, 46_000),
    "resnet50b": NetworkFacts("bottleneck", 50, 8, 5_700, 317_000, 53_600),
    "resnext29": NetworkFacts("resnext", 29, 4, 420, 66_000, 28_400),
    "vgg9": NetworkFacts("vgg", 9, 16, 1_100, 26_000, 2_200),
    "vgg11": NetworkFacts("vgg", 11, 16, 2_300, 37_000, 2_400),
    "vgg13": NetworkFacts("vgg", 13, 16, 2_300, 56_000, 3_900),
    "mlp": NetworkFacts("mlp", 2, 0, 0, 0, 0),
}
