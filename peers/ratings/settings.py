"""The `[protocol]` table of `kind = "friends"` in a ratings world."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal, Self

from msgspec.structs import replace

from whofriends.peers.api.peer import Program
from whofriends.peers.api.settings import ProtocolSettings, RunContext
from whofriends.peers.friends.discovery import validate_poll_count
from whofriends.peers.ratings.program import RatingsProgramConfig, predict_from_friends
from whofriends.protocol.base.errors import BadSetting
from whofriends.protocol.base.settings import Duration, describe_key
from whofriends.protocol.ratings.profiles import Catalogue
from whofriends.protocol.ratings.recommendation import Predictor, RecommenderConfig
from whofriends.protocol.ratings.similarity import Similarity

MAX_FULL_POLL_POPULATION = 20_000
DEFAULT_FRIEND_COUNTS: dict[Predictor, int] = {
    "regression": 1500,
    "weighted": 600,
    "mean": 600,
    "vote": 50,
}
DEFAULT_FRIEND_SHARE = 0.3  # Section V.B
MIN_DEFAULT_POLLS, MAX_DEFAULT_POLLS = 50, 1000
DEFAULT_SIMILARITIES: dict[Predictor, Similarity] = {
    "regression": "common",
    "weighted": "residual",
    "mean": "paper",
    "vote": "jaccard",
}
# The candidate values of k in tuning, as fractions of the mean friend count at k = 0.
THRESHOLD_FRACTIONS = (1 / 32, 1 / 16, 1 / 8, 3 / 16, 1 / 4, 3 / 8, 1 / 2, 5 / 8, 3 / 4)
# Below this fraction of the coverage at k = 0, the error mostly measures the fallback predictor.
MIN_RELATIVE_COVERAGE = 0.9

PeerCount = Annotated[int, describe_key("A number of peers.", ge=1, le=10**9)]


class RatingFriendsSettings(ProtocolSettings, frozen=True, kw_only=True):
    """Each user polls profiles, selects the most similar as friends, and predicts from them."""

    discovery: Annotated[
        Literal["all", "sample", "gossip"] | None,
        describe_key(
            "Which peers a peer polls. "
            f"By default all, and gossip above {MAX_FULL_POLL_POPULATION:,} users."
        ),
    ] = None
    polls: Annotated[
        PeerCount | None,
        describe_key(
            "The number of polls per peer. By default a seventh of the users, "
            f"from {MIN_DEFAULT_POLLS} to {MAX_DEFAULT_POLLS}."
        ),
    ] = None
    meet: Annotated[
        Literal["random", "gaussian"] | None,
        describe_key(
            'With "sample": random peers, or Section V.B\'s graph with `polls` as mean degree.'
        ),
    ] = None
    similarity: Annotated[
        Similarity | None,
        describe_key("The measure that ranks friends. The default depends on the predictor."),
    ] = None
    friends: Annotated[
        PeerCount | None,
        describe_key(
            "The maximum number of friends per peer (λ). By default "
            + ", ".join(f'{count:,} with "{name}"' for name, count in DEFAULT_FRIEND_COUNTS.items())
            + "."
        ),
    ] = None
    friend_share: Annotated[
        Annotated[float, describe_key("A fraction.", gt=0, le=1)] | None,
        describe_key(
            "Instead of `friends`: the fraction of the polled peers to select. "
            f"By default {DEFAULT_FRIEND_SHARE} in Section V.B's graph."
        ),
    ] = None
    refine: Annotated[
        Literal["none", "case-study"] | None,
        describe_key("Whether to apply Section V's refinement. By default, none."),
    ] = None
    threshold: Annotated[
        Annotated[float, describe_key("A number of friends.", ge=0, le=1e9)] | None,
        describe_key("Section V's k. By default it is tuned on a part of the training ratings."),
    ] = None
    predict: Annotated[Predictor | None, describe_key("The predictor. By default regression.")] = (
        None
    )
    guard: Annotated[
        bool | None,
        describe_key('Whether to discount suspected shills. By default true, except with "mean".'),
    ] = None
    refresh: Annotated[
        Duration | None, describe_key("The interval at which peers poll and predict again.")
    ] = None

    def validate_keys(self, duration_ms: int | None) -> None:
        if self.meet is not None and self.discovery != "sample":
            raise BadSetting("protocol.meet", 'has no effect without discovery = "sample"')
        if self.polls is not None and self.discovery not in ("sample", "gossip"):
            cause = 'has no effect without discovery = "sample" or "gossip"'
            raise BadSetting("protocol.polls", cause)
        if self.friends is not None and self.friend_share is not None:
            raise BadSetting("protocol.friends", "set either friends or friend_share, not both")
        if self.threshold is not None and self.refine is None:
            raise BadSetting("protocol.threshold", 'has no effect without refine = "case-study"')
        if self.refresh is not None and duration_ms is None:
            cause = "repeats indefinitely, so the scenario needs a duration"
            raise BadSetting("protocol.refresh", cause)
        if self.refresh == 0:
            raise BadSetting("protocol.refresh", f"must be above zero, got {self.refresh}")

    def create_program(self, context: RunContext) -> Program:
        population = context.population
        if self.polls is not None:
            validate_poll_count(self.polls, population)
        recommender = self._create_recommender_config(context.known)
        discovery = self._get_discovery(population)
        poll_count = population - 1 if discovery == "all" else self._get_poll_budget(population)
        share = self.friend_share
        if share is None and self.friends is None and self.meet == "gaussian":
            share = DEFAULT_FRIEND_SHARE
        if share is not None and share * poll_count < 1:
            cause = f"{share} of {poll_count:,} polled peers is less than one friend"
            raise BadSetting("protocol.friend_share", cause)
        uses_like_counts = context.known.likes_only and recommender.predictor == "regression"
        config = RatingsProgramConfig(
            recommender=recommender,
            discovery=discovery,
            poll_count=poll_count,
            meet=self.meet or "random",
            friend_count=self.friends or DEFAULT_FRIEND_COUNTS[recommender.predictor],
            friend_share=share,
            threshold=self.threshold if self.refine == "case-study" else None,
            refresh_ms=self.refresh,
            aggregates_likes=(
                uses_like_counts and discovery == "gossip" and poll_count < population - 1
            ),
        )
        return partial(predict_from_friends, config=config)

    def tune_parameters(self, run_trial: Callable[[Self], dict[str, Any]]) -> Self:
        """Section V's "trial and error": return the k with the least error that keeps coverage."""
        if self.refine != "case-study":
            # An explicit "none" overrides a scenario's refinement, including its threshold.
            return replace(self, threshold=None)
        if self.threshold is not None:
            return self

        def measure_accuracy(threshold: float) -> dict[str, Any]:
            return run_trial(replace(self, refresh=None, threshold=threshold))["accuracy"]

        reference = measure_accuracy(0.0)
        metric = "rmse" if "rmse" in reference else "miss"
        if reference[metric] is None:
            cause = "is required, since there are too few training ratings to tune it"
            raise BadSetting("protocol.threshold", cause)
        errors = {0.0: reference[metric]}
        candidates = {float(round(part * reference["friends"])) for part in THRESHOLD_FRACTIONS}
        for threshold in sorted(candidates - {0.0}):
            accuracy = measure_accuracy(threshold)
            if accuracy["coverage"] < MIN_RELATIVE_COVERAGE * reference["coverage"]:
                break
            errors[threshold] = accuracy[metric]
        return replace(self, threshold=min(errors, key=errors.__getitem__))

    def estimate_bytes_per_peer(self, population: int, set_size: float) -> float:
        # Only gossip and refinement retain the replies to their polls.
        retains_all = self.discovery == "all" and self.refine == "case-study"
        reply_count = population if retains_all else self._get_poll_budget(population)
        friend_count = self.friends or DEFAULT_FRIEND_COUNTS[self.predict or "regression"]
        polls_all = self._get_discovery(population) == "all"
        return 24 * reply_count + 16 * min(friend_count, population if polls_all else reply_count)

    def _get_discovery(self, population: int) -> Literal["all", "sample", "gossip"]:
        return self.discovery or ("all" if population <= MAX_FULL_POLL_POPULATION else "gossip")

    def _get_poll_budget(self, population: int) -> int:
        default = min(max(population // 7, MIN_DEFAULT_POLLS), MAX_DEFAULT_POLLS)
        return min(self.polls or default, population - 1)

    def _create_recommender_config(self, catalogue: Catalogue) -> RecommenderConfig:
        has_likes = catalogue.likes_only
        predictor = self.predict or "regression"
        similarity = self.similarity or DEFAULT_SIMILARITIES[predictor]
        if has_likes and predictor == "regression":
            similarity = self.similarity or "adamic-adar"
        if has_likes and predictor not in ("regression", "vote"):
            cause = f'"{predictor}" needs ratings, but the data has only likes'
            raise BadSetting("protocol.predict", f'{cause}; use "regression" or "vote"')
        if not has_likes and predictor == "vote":
            raise BadSetting("protocol.predict", '"vote" needs likes, but the data has ratings')
        if has_likes and similarity not in ("adamic-adar", "jaccard", "common"):
            cause = f'"{similarity}" needs ratings, but the data has only likes'
            advice = 'use "adamic-adar", "jaccard" or "common"'
            raise BadSetting("protocol.similarity", f"{cause}; {advice}")
        has_guard = predictor != "mean" if self.guard is None else self.guard
        return RecommenderConfig(catalogue, similarity, predictor, has_guard)
