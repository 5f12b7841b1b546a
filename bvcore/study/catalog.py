"""What is known of the built-in data sets and networks without loading them."""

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
    """``parameters`` and ``multiplies`` (per 32 × 32 image) are per squared width, and serve only estimates."""

    family: str
    depth: int
    shrinks: int  # by which factor the side of the image falls before the last batch norm
    parameters: int
    multiplies: int


NETWORKS = {
    "resnet18": NetworkFacts("resnet", 18, 8, 2_700, 136_000),
    "resnet34": NetworkFacts("resnet", 34, 8, 5_200, 283_000),
    "resnet50": NetworkFacts("resnet", 50, 8, 7_500, 430_000),
    "resnet26b": NetworkFacts("bottleneck", 26, 8, 3_400, 178_000),
    "resnet38b": NetworkFacts("bottleneck", 38, 8, 4_900, 248_000),
    "resnet50b": NetworkFacts("bottleneck", 50, 8, 5_700, 317_000),
    "resnext29": NetworkFacts("resnext", 29, 4, 420, 66_000),
    "vgg9": NetworkFacts("vgg", 9, 16, 1_100, 26_000),
    "vgg11": NetworkFacts("vgg", 11, 16, 2_300, 37_000),
    "vgg13": NetworkFacts("vgg", 13, 16, 2_300, 56_000),
    "mlp": NetworkFacts("mlp", 2, 0, 0, 0),
}
