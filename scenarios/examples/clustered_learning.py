"""Decentralised clustered learning: find the peers with the same task, and learn with them.

Each peer has too few rows to fit its cluster's linear model, and does not know its cluster.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from whofriends import SILENCE, Peer, PeerIds, RunState, World, refine_friends

type Floats = NDArray[np.float64]


class Dataset(NamedTuple):
    features: Floats
    labels: Floats


class Output(TypedDict):
    friends: PeerIds
    model: Floats


def fit_ridge(dataset: Dataset, prior: Floats, penalty: float) -> Floats:
    """Return the weights that minimise the squared error plus `penalty` · |weights − prior|²."""
    features, labels = dataset
    matrix = features.T @ features + penalty * np.eye(len(prior))
    return np.linalg.solve(matrix, features.T @ labels + penalty * prior)


class ClusteredRegression(World):
    """Each cluster has its own true weights, from which its peers' noisy labels are drawn."""

    def __init__(
        self,
        peers: int,
        seed: int,
        cluster_count: int = 8,
        feature_count: int = 20,
        row_count: int = 10,
    ) -> None:
        super().__init__(peers, seed)
        generator = np.random.default_rng(seed)
        self.clusters = generator.permutation(peers) % cluster_count
        self.weights = generator.normal(size=(cluster_count, feature_count))[self.clusters]
        features = generator.normal(size=(peers, row_count, feature_count))
        labels = np.matvec(features, self.weights) + generator.normal(size=(peers, row_count))
        self.datasets = list(map(Dataset, features, labels, strict=True))
        zero = np.zeros(feature_count)
        self.local_models = np.array([fit_ridge(dataset, zero, 1.0) for dataset in self.datasets])

    def own(self, peer: int) -> Dataset:
        return self.datasets[peer]

    def compare_peers(self, peer: int, others: PeerIds) -> NDArray[np.bool_]:
        """Return whose local models predict the labels of `peer` better than zero does."""
        features, labels = self.datasets[peer]
        residuals = self.local_models[others] @ features.T - labels
        return (residuals**2).mean(axis=1) < (labels**2).mean()

    def compute_score(self, outputs: Sequence[Output | None], state: RunState) -> dict[str, Floats]:
        """Return the fraction of friends in the own cluster, and the weights' squared error."""
        precision, model_error = np.full((2, self.size), np.nan)
        for peer in np.flatnonzero(state.scored).tolist():
            if output := outputs[peer]:
                model_error[peer] = np.mean((output["model"] - self.weights[peer]) ** 2)
                if len(friends := output["friends"]):
                    precision[peer] = np.mean(self.clusters[friends] == self.clusters[peer])
        return {"precision": precision, "model_error": model_error}


def is_valid_model(value: object, own_model: Floats) -> bool:
    """Return whether `value` is a finite array with the shape and type of `own_model`."""
    return (
        isinstance(value, np.ndarray)
        and (value.shape, value.dtype) == (own_model.shape, own_model.dtype)
        and bool(np.isfinite(value).all())
    )


async def learn_clustered(
    peer: Peer,
    poll_count: int = 200,
    friend_count: int = 25,
    refine: bool = True,
    round_count: int = 10,
    fan_out: int = 6,
    penalty: float = 20.0,
) -> Output:
    """Discover and refine friends. Then, each round, refit towards the mean of some of theirs."""
    dataset: Dataset = peer.own
    models = [fit_ridge(dataset, np.zeros(dataset.features.shape[1]), 1.0)]
    trained = [peer.create_event() for _ in range(round_count + 1)]
    trained[0].set()

    async def get_model(asker: int, round_index: object) -> object:
        """Reply once this peer has reached `round_index`, so that rounds need no common clock."""
        if type(round_index) is not int or not 0 <= round_index < round_count:
            return SILENCE
        await trained[round_index].wait()
        return models[round_index]

    peer.serve("model", get_model)
    friends = await peer.poll(peer.sample(poll_count))
    peer.report(Output(friends=friends, model=models[0]), stage="discovery")
    await peer.phase("poll")
    if refine:
        friends = await refine_friends(peer, friends, size=friend_count)
    peer.log(f"training with {len(friends)} friends")

    for round_index in range(round_count):
        targets = friends[peer.random.permutation(len(friends))[:fan_out]]
        answers = await peer.ask(targets, "model", round_index)
        received = [value for value in answers.values if is_valid_model(value, models[-1])]
        models.append(fit_ridge(dataset, np.mean([models[-1], *received], axis=0), penalty))
        trained[round_index + 1].set()
        peer.report(Output(friends=friends, model=models[-1]))
    return Output(friends=friends, model=models[-1])
