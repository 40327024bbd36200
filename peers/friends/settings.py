"""The `[protocol]` table of `kind = "friends"` in worlds with initial sets."""

from functools import partial
from typing import Annotated, Literal

from whofriends.peers.api.peer import Program
from whofriends.peers.api.settings import ProtocolSettings, RunContext
from whofriends.peers.friends import discovery
from whofriends.peers.friends.gossip import (
    DEFAULT_CONTACT_COUNT,
    DEFAULT_ROUND_COUNT,
    GossipDiscovery,
)
from whofriends.peers.friends.likelihood import refine_by_likelihood
from whofriends.peers.friends.paper import OverlapRule
from whofriends.peers.friends.program import (
    Discovery,
    Refinement,
    form_neighbourhood,
    maintain_neighbourhood,
)
from whofriends.peers.friends.two_rounds import refine_robust, refine_sharp
from whofriends.protocol.base.errors import BadSetting
from whofriends.protocol.base.settings import Duration, describe_key
from whofriends.protocol.friends import closed_forms
from whofriends.protocol.friends.inputs import SetInputs
from whofriends.protocol.friends.likelihood.model import LikelihoodModel
from whofriends.protocol.friends.model import SetModel

MAX_ALL_PAIRS_POPULATION = 20_000
_THRESHOLD_REFINEMENTS = ("paper", "case-study", "witness")


class FriendsSettings(ProtocolSettings, frozen=True, kw_only=True):
    """Each peer discovers an initial set by polls, and refines it by comparing sets."""

    discovery: Annotated[
        Literal["all", "sample", "gossip", "given"],
        describe_key("How a peer discovers its initial set."),
    ] = "given"
    polls: Annotated[
        Annotated[int, describe_key("A number of peers.", ge=1)] | None,
        describe_key('With "sample": the number of polls per peer.'),
    ] = None
    meet: Annotated[
        Literal["random", "gaussian"] | None,
        describe_key(
            'With "sample": random peers, or Section V.B\'s graph with `polls` as mean degree.'
        ),
    ] = None
    contacts: Annotated[
        Annotated[int, describe_key("A number of peers.", ge=1, le=1000)] | None,
        describe_key(
            'With "gossip": the number of random bootstrap contacts. '
            f"By default, {DEFAULT_CONTACT_COUNT}."
        ),
    ] = None
    rounds: Annotated[
        Annotated[int, describe_key("A number of rounds.", ge=1, le=1000)] | None,
        describe_key(
            'With "gossip": the number of rounds in the first search. '
            f"By default, {DEFAULT_ROUND_COUNT}."
        ),
    ] = None
    refine: Annotated[
        Literal["none", "paper", "case-study", "witness", "sharp", "robust", "likelihood"] | None,
        describe_key(
            "How a peer refines its initial set. "
            'By default "likelihood", or "robust" in a world without positions.'
        ),
    ] = None
    candidates: Annotated[
        Literal["two-hops", "everyone"] | None,
        describe_key(
            'With "paper": the peers whose sets are compared. '
            f"By default everyone, up to {MAX_ALL_PAIRS_POPULATION:,} peers."
        ),
    ] = None
    socialness: Annotated[
        Literal["known", "estimated"] | None,
        describe_key(
            "Whether thresholds use the true C (the default), or estimate it by set size."
        ),
    ] = None
    threshold: Annotated[
        Annotated[float, describe_key("An overlap.", gt=0, le=1e9)] | None,
        describe_key("k: the minimum overlap of two peers with C = 1. By default, eq. 5."),
    ] = None
    refresh: Annotated[
        Duration | None,
        describe_key("The interval at which discovery and refinement repeat. By default, never."),
    ] = None

    def validate_keys(self, duration_ms: int | None) -> None:
        self._reject_unused_keys()
        if self.discovery == "sample" and self.polls is None:
            raise BadSetting("protocol.polls", 'is required with discovery = "sample"')
        if self.refresh is None:
            return
        if duration_ms is None:
            cause = "repeats indefinitely, so the scenario needs a duration"
            raise BadSetting("protocol.refresh", cause)
        if not 0 < self.refresh < duration_ms:
            cause = f"must be above zero and below the duration, {Duration(duration_ms)}"
            raise BadSetting("protocol.refresh", f"{cause}; got {self.refresh}")

    def create_program(self, context: RunContext) -> Program:
        polled_fraction = self._get_polled_fraction(context.population)
        model = SetModel.from_inputs(context.known, context.population, polled_fraction)
        discover = self._create_discovery(model)
        refine = self._create_refinement(context.known, model)
        if self.refresh is None:
            return partial(form_neighbourhood, discover, refine)
        return partial(maintain_neighbourhood, discover, refine, int(self.refresh))

    def compute_expected_accuracy(self, context: RunContext) -> dict[str, dict[str, float]]:
        inputs: SetInputs = context.known
        if not inputs.is_ring or self.meet == "gaussian":
            return {}
        spread, resolution = inputs.spread, int(inputs.resolution)
        socialness = inputs.socialness.mean() * self._get_polled_fraction(context.population)
        initial = closed_forms.compute_discovery_accuracy(
            context.population, spread, resolution, socialness
        ).to_metrics()
        if self.refine == "none":
            return {"final": initial}
        has_closed_form = (
            self.refine in _THRESHOLD_REFINEMENTS
            and self.threshold is None
            and self.socialness != "estimated"
            and inputs.socialness.min() == inputs.socialness.max()
            and spread <= min(closed_forms.MAX_SPREAD, context.population / 10)
        )
        if not has_closed_form:
            return {"discovery": initial}
        refined = closed_forms.compute_refined_accuracy(
            spread, resolution, socialness, among_friends=self.refine == "case-study"
        )
        return {"discovery": initial, "final": refined.to_metrics()}

    def estimate_bytes_per_peer(self, population: int, set_size: float) -> float:
        ranking_bytes = 40 * set_size * (self.refine in ("sharp", "robust", "likelihood", None))
        search_bytes = 4000 + 100 * set_size + 6 * population / max(1.0, set_size)
        return ranking_bytes + search_bytes * (self.discovery == "gossip")

    def estimate_fan_out(self, population: int, set_size: float) -> float:
        compares_all = self.refine == "paper" and self._compares_all_pairs(population)
        if compares_all or self.discovery == "all":
            return population
        return max(self.polls or 0, set_size)

    def _reject_unused_keys(self) -> None:
        requirements = [
            (["polls", "meet"], self.discovery == "sample", 'discovery = "sample"'),
            (["contacts", "rounds"], self.discovery == "gossip", 'discovery = "gossip"'),
            (
                ["socialness", "threshold"],
                self.refine in _THRESHOLD_REFINEMENTS,
                'refine = "paper", "case-study" or "witness"',
            ),
            (["candidates"], self.refine == "paper", 'refine = "paper"'),
        ]
        for keys, is_satisfied, requirement in requirements:
            for key in keys:
                if getattr(self, key) is not None and not is_satisfied:
                    raise BadSetting(f"protocol.{key}", f"has no effect without {requirement}")

    def _create_discovery(self, model: SetModel) -> Discovery:
        if self.discovery == "gossip":
            contact_count = self.contacts or DEFAULT_CONTACT_COUNT
            round_count = self.rounds or DEFAULT_ROUND_COUNT
            gossip = GossipDiscovery.from_model(model, contact_count, round_count, self.retries)
            return gossip.discover_friends
        if self.polls is None:
            return discovery.poll_everyone if self.discovery == "all" else discovery.get_given_set
        discovery.validate_poll_count(self.polls, model.population)
        if self.meet == "gaussian":
            return partial(discovery.poll_graph_neighbours, mean_degree=self.polls)
        return partial(discovery.poll_sample, poll_count=self.polls)

    def _create_refinement(self, inputs: SetInputs, model: SetModel) -> Refinement | None:
        polled_fraction = self._get_polled_fraction(model.population)
        name = self.refine or ("likelihood" if inputs.dimension else "robust")
        if name == "likelihood":
            if not inputs.dimension:
                cause = '"likelihood" needs a dimension, and an edges world has none; use "robust"'
                raise BadSetting("protocol.refine", cause)
            return partial(
                refine_by_likelihood, LikelihoodModel.from_inputs(inputs, model, polled_fraction)
            )
        rule = OverlapRule.from_inputs(
            inputs,
            self.threshold,
            is_estimated=self.socialness == "estimated",
            polled_fraction=polled_fraction,
        )
        compares_all = self._compares_all_pairs(model.population)
        refinements: dict[str, Refinement | None] = {
            "none": None,
            "paper": rule.refine_among_everyone if compares_all else rule.refine_within_two_hops,
            "case-study": rule.refine_among_friends,
            "witness": rule.refine_by_witnesses,
            "sharp": partial(refine_sharp, model),
            "robust": partial(refine_robust, model),
        }
        return refinements[name]

    def _compares_all_pairs(self, population: int) -> bool:
        if self.candidates is None:
            return population <= MAX_ALL_PAIRS_POPULATION
        return self.candidates == "everyone"

    def _get_polled_fraction(self, population: int) -> float:
        return 1.0 if self.polls is None else self.polls / (population - 1)
