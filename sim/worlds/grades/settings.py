"""The `[world]` tables of the planted and matrix worlds."""

from typing import Annotated, ClassVar

from whofriends.protocol.base.errors import BadSetting
from whofriends.protocol.base.rng import create_rng
from whofriends.protocol.base.settings import DataSource, describe_key
from whofriends.protocol.billboard.bits import pack_bits
from whofriends.protocol.billboard.constants import ModelParameters, compute_quorum
from whofriends.sim.readers.options import TableOptions
from whofriends.sim.worlds.base import World, WorldSettings
from whofriends.sim.worlds.grades.planted import (
    ClusterLayout,
    compute_cluster_sizes,
    count_required_objects,
    generate_preferences,
)
from whofriends.sim.worlds.grades.world import GradesWorld
from whofriends.sim.worlds.noise import NoiseSettings
lazy from whofriends.sim.readers.formats.grades import read_grades

# A posted grade is encoded in 32 bits as 2 * object + grade.
MAX_OBJECTS = 2**28


class GradesSettings(WorldSettings, frozen=True, kw_only=True):
    family: ClassVar[str] = "grades"
    noise_keys: ClassVar[tuple[str, ...]] = ("probes",)

    popularity: Annotated[
        float, describe_key("α: the fraction of users that makes a taste prevalent.", gt=0, le=1)
    ]
    distance: Annotated[
        int, describe_key("D: the maximum Hamming distance between such users.", ge=0)
    ]

    def _check_distance(self, object_count: int) -> None:
        if self.distance > object_count:
            cause = f"{self.distance} is more than the {object_count} objects"
            raise BadSetting("world.distance", cause)


class PlantedSettings(GradesSettings, frozen=True, kw_only=True):
    """Clusters of users with similar 0/1 grades, among esoteric users who grade at random."""

    peers: Annotated[int, describe_key("n: the number of users.", ge=2, le=2**30)]
    objects: Annotated[int, describe_key("m: the number of objects.", ge=1, le=MAX_OBJECTS)]
    esoteric: Annotated[float, describe_key("The fraction of users in no cluster.", ge=0, le=1)] = (
        0.4
    )
    centres: Annotated[ClusterLayout, describe_key("How the clusters are laid out.")] = "far"

    def validate_keys(self) -> None:
        self._check_distance(self.objects)
        if self.popularity * self.peers < 1 - 1e-9:
            cause = f"{self.popularity} of {self.peers} users is less than one user"
            raise BadSetting("world.popularity", cause)
        cluster_count = len(compute_cluster_sizes(self.peers, self.popularity, self.esoteric))
        if not cluster_count:
            raise BadSetting(
                "world.esoteric",
                f"no cluster fits, so no user would be prevalent: popularity {self.popularity} "
                f"needs {compute_quorum(self.popularity, self.peers)} "
                f"of the {self.peers} users, and "
                f"{self.esoteric} of them are esoteric. Their sum must be at most 1",
            )
        required_count = count_required_objects(self.centres, self.distance, cluster_count)
        if required_count > self.objects:
            raise BadSetting(
                "world.centres",
                f'{cluster_count} "{self.centres}" clusters at distance {self.distance} do not '
                f"fit: they need {required_count} objects, and there are {self.objects}",
            )

    def estimate_size(self) -> tuple[int, float, float]:
        # Four bits per grade: the ground truth, the probed mask, and the billboard's store.
        return self.peers, self.objects, self.peers * self.objects / 2

    def build_world(self, seed: int, noise: NoiseSettings) -> World:
        known = ModelParameters(self.peers, self.objects, self.popularity, self.distance)
        sizes = compute_cluster_sizes(self.peers, self.popularity, self.esoteric)
        preferences, clusters = generate_preferences(
            create_rng(seed, "planted"), known, sizes, self.centres
        )
        return GradesWorld(known, preferences, seed, noise, clusters=clusters)


class MatrixSettings(GradesSettings, frozen=True, kw_only=True):
    """Your own 0/1 grades."""

    path: Annotated[DataSource, describe_key("A file of 0/1 grades, with a row per user.")]
    columns: Annotated[TableOptions | None, describe_key("How to parse path.")] = None

    def build_world(self, seed: int, noise: NoiseSettings) -> World:
        matrix, names, _ = read_grades(self.path, self.columns)
        user_count, object_count = matrix.shape
        if user_count < 2:
            raise BadSetting("world.path", "has one user; expected at least two")
        self._check_distance(object_count)
        known = ModelParameters(user_count, object_count, self.popularity, self.distance)
        return GradesWorld(known, pack_bits(matrix), seed, noise, names=names)
