import pytest
import torch
from torch import nn

from bvcore.errors import BvcoreError
from bvcore.networks import BUILDERS, build
from bvcore.networks.trial import try_network
from bvcore.study.catalog import NETWORKS, DataFacts
from bvcore.study.model import Recipe, Setup
from tests.training.plain_loop import problem

CIFAR = (3, 32, 32)


@pytest.mark.parametrize(
    ("arch", "width", "parameters"),
    [
        ("resnet18", 10, 274_980),
        ("resnet34", 10, 522_740),
        ("resnet50", 10, 754_420),
        ("resnet26b", 10, 347_800),
        ("resnet38b", 10, 494_100),
        ("resnet50b", 10, 584_180),
        ("resnext29", 2, 3_480),
        ("resnext29", 4, 8_790),
        ("resnext29", 40, 677_850),
        ("vgg11", 10, 227_370),
        ("mlp", 10, 10 * (3072 + 10)),
    ],
)
def test_parameter_counts(arch, width, parameters):
    assert sum(p.numel() for p in build(arch, width, CIFAR, 10).parameters()) == parameters


@pytest.mark.parametrize("arch", NETWORKS)
def test_the_catalog_describes_each_network(arch):
    network = BUILDERS[arch](2, CIFAR, 7)
    assert network(torch.randn(2, *CIFAR)).shape == (2, 7)
    main_path = [
        m for name, m in network.named_modules() if isinstance(m, nn.Conv2d | nn.Linear) and "short" not in name
    ]
    pooled_head = 2 * (NETWORKS[arch].family == "vgg")  # the names count the three linear layers of the original
    assert len(main_path) + pooled_head == NETWORKS[arch].depth


@pytest.mark.parametrize("arch", [name for name in NETWORKS if name != "mlp"])
def test_the_catalog_counts_each_networks_work(arch):
    width, facts, calls = 64, NETWORKS[arch], []
    network = BUILDERS[arch](width, CIFAR, 10).eval()
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            layer.register_forward_hook(lambda own, _, output: calls.append((output.numel(), own.weight[0].numel())))
    network(torch.zeros(1, *CIFAR))
    assert sum(outputs for outputs, _ in calls) == pytest.approx(facts.activations * width, rel=0.02)
    assert sum(outputs * inputs for outputs, inputs in calls) == pytest.approx(facts.multiplies * width**2, rel=0.1)


@pytest.mark.parametrize(
    ("name", "train_size", "message"),
    [
        ("own_networks:softmax", 11, "Remove the final softmax"),
        ("own_networks:ten_outputs", 11, r"Return logits of shape \(4, 4\)"),
        ("own_networks:batch_norm", 9, "last batch of an epoch would hold one example"),
        ("own_networks:wrong_input", 11, r"fails on inputs of shape \(4, 3, 8, 8\)"),
        ("own_networks:RandomFeatures", 11, "register_buffer"),
        ("own_networks:seeded", 11, "sets torch's seed"),
        ("own_networks:missing", 11, "has no attribute 'missing'"),
        ("unusual_networks:seeded_by_numpy", 11, "sets NumPy's or Python's seed"),
        ("unusual_networks:SharedByName", 11, "all its models would share"),
        ("unusual_networks:CentredOnItsFirstBatch", 11, "follow from the data"),
        ("unusual_networks:ExtraState", 11, "_extra_state, which is not a tensor"),
        ("sequence_networks:AlwaysDropping", 11, "dropout_p of 0"),
        ("sequence_networks:NormalisingLazily", 11, "Give the lazy layers their sizes"),
        ("sequence_networks:SparseMixing", 11, "neighbours is sparse"),
        ("sequence_networks:Recurrent", 11, "Give layer batch_first=True"),
        ("sequence_networks:Attending", 11, "Give attention batch_first=True"),
    ],
)
def test_a_faulty_network_is_caught_on_one_batch(name, train_size, message):
    models, _ = problem(f"tests.training.{name}", side=8, train_size=train_size)
    with pytest.raises(BvcoreError, match=message):
        try_network(models[0].setup)


def test_large_inputs_are_tried_a_few_at_a_time():
    (model, *_), _ = problem("tests.training.own_networks:wrong_input", side=224, models=1, batch_size=8)
    with pytest.raises(BvcoreError, match=r"fails on inputs of shape \(3, 3, 224, 224\)"):
        try_network(model.setup)


def test_a_network_for_sequences_is_told_how_they_arrive():
    setup = Setup(DataFacts("signals", 20, 5, (2, 1, 16), 4), "tests.test_networks:convolving", 2, 10, Recipe())
    with pytest.raises(BvcoreError, match=r"begin with nn.Flatten\(2\)"):
        try_network(setup)


def convolving(width, input_shape, num_outputs):
    return nn.Sequential(nn.Conv1d(input_shape[0], num_outputs, 16), nn.Flatten())
