"""A Loader's weights as shares of tokens, and weights that change at a step."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import dscli
from dscli import Loader
from dscli.loading import mixtures

pytestmark = pytest.mark.usefixtures("own_cache")
SIZES, MEDIANS, WEIGHTS = [900, 40, 200], [4, 90, 12], [0.6, 0.2, 0.2]
PHASES = {0: [3, 1, 0], 7: [0, 1, 1], 40: [1, 1, 2]}


@pytest.fixture
def inputs(inline):
    draw = np.random.default_rng(0)
    for number, (size, median) in enumerate(zip(SIZES, MEDIANS, strict=True)):
        lengths = draw.lognormal(np.log(median), 0.7, size).astype(int).tolist()
        records = [
            {"of": number, "id": at, "tokens": [number + 1] * n} for at, n in enumerate(lengths)
        ]
        inline.jsonl(f"{number}.jsonl", records)
    return [dscli.read(f"{number}.jsonl") for number in range(3)]


def mix(inputs, **options):
    return inputs[0].mix(*inputs[1:], **options)


def steps_of(loader, count):
    """Each record's input, id and length."""
    batches = []
    while len(batches) < count:
        batches += [
            [b["of"], b["id"], list(map(len, b["tokens"]))]
            for _, b in zip(range(count - len(batches)), loader, strict=False)
        ]
    return np.array(batches).transpose(1, 0, 2)


def require_fresh_runs(of, ids):
    for number, size in enumerate(SIZES):
        own = ids[of == number].tolist()
        laps = [own[start : start + size] for start in range(0, len(own), size)]
        assert all(len(set(lap)) == len(lap) for lap in laps) and laps[0] not in laps[1:]


def lead(of, lengths, weights):
    """The most tokens by which an input is off its share, over any stretch of steps."""
    given = np.array([(lengths * (of == number)).sum(1).cumsum() for number in range(3)])
    off = given - np.outer(weights, given.sum(0)) / sum(weights)
    return np.ptp(np.pad(off, ((0, 0), (1, 0))), axis=1).max()


@pytest.mark.parametrize(("window", "start"), [(1 << 18, 0), (1 << 18, 10**9), (4000, 0)])
def test_tokens_keep_their_shares_in_every_stretch(inputs, monkeypatch, window, start):
    monkeypatch.setattr(mixtures, "_WINDOW", window)
    loader = Loader(mix(inputs, weights=WEIGHTS, weigh_by="tokens"), 50)
    loader.seek(start)
    of, ids, lengths = steps_of(loader, 120)
    assert len(loader) == sum(SIZES) // 50
    assert lead(of, lengths, WEIGHTS) <= 2 * lengths.max()
    if not start:
        require_fresh_runs(of, ids)


def test_a_count_of_tokens_is_an_epoch(inputs):
    loader = Loader(mix(inputs, weights=WEIGHTS, weigh_by="tokens", count=20_000), 20)
    assert steps_of(loader, len(loader))[2].sum() == pytest.approx(20_000, rel=0.03)


def test_packed_inputs_give_their_shares_of_tokens(inputs):
    packed = [each.select("tokens").pack(256) for each in inputs]
    loader = Loader(mix(packed, weights=WEIGHTS), 10)
    tokens = np.array([loader.batch_at(step)["tokens"] for step in range(30)])
    real = np.bincount(tokens.ravel())[1:]
    assert tokens.shape == (30, 10, 256) and real / real.sum() == pytest.approx(WEIGHTS, abs=0.02)


@pytest.mark.parametrize("weigh_by", [None, "tokens"])
@pytest.mark.parametrize("trainer", [None, "transformers"])
def test_a_pack_after_the_mix_keeps_the_shares_of_what_goes_into_it(inputs, weigh_by, trainer):
    def loader():
        mixed = mix(inputs, weights=WEIGHTS, weigh_by=weigh_by, count=50_000 if weigh_by else 3000)
        kept = mixed.filter("tokens and id != 7").select("tokens").shuffle()
        return Loader(kept.pack(256, for_=trainer), 4)

    batches = list(first := loader())
    tokens = np.array([batch["input_ids" if trainer else "tokens"] for batch in batches])
    positions = np.array([b["position_ids" if trainer else "tokens_positions"] for b in batches])
    amounts = np.bincount((tokens if weigh_by else tokens[positions == 0]).ravel())[1:]
    assert amounts / amounts.sum() == pytest.approx(WEIGHTS, abs=0.015)
    assert amounts.sum() == pytest.approx(50_000 if weigh_by else 3000, rel=0.03)
    rows = np.bincount(tokens.max(2).ravel())[1:].tolist()
    assert [each["records"] for each in loader().mixture_at(len(first))] == rows


@pytest.mark.parametrize("weigh_by", [None, "tokens"])
def test_an_input_has_its_share_of_phases_too_short_for_one_of_its_records(inputs, weigh_by):
    ramp = {step: [300 + step, 20, 680 - step] for step in range(0, 400, 4)}
    loader = Loader(mix([each.take(30) for each in inputs], weigh_by=weigh_by), 4, weights=ramp)
    of, _, lengths = steps_of(loader, 400)
    amounts = lengths if weigh_by else np.ones_like(lengths)
    assert lead((of == 1) * 1, amounts, [98, 2, 0]) <= 2 * amounts.max()
    assert (amounts * (of == 1)).sum() / amounts.sum() == pytest.approx(0.02, abs=0.007)


@pytest.mark.parametrize("weigh_by", [None, "tokens"])
def test_weights_change_at_their_steps_and_each_input_goes_on(inputs, weigh_by):
    loader = Loader(mix(inputs, weigh_by=weigh_by), 40, weights=PHASES)
    of, ids, lengths = steps_of(loader, 80)
    require_fresh_runs(of, ids)
    amounts = lengths if weigh_by else np.ones_like(lengths)
    for (start, weights), stop in zip(PHASES.items(), [7, 40, 80], strict=True):
        assert set(of[start:stop].ravel()) == set(np.flatnonzero(weights))
        assert lead(of[start:stop], amounts[start:stop], weights) <= 2 * amounts.max()
    for step in 0, 1, 7, 8, 29, 80:
        counts = np.bincount(of[:step].ravel(), minlength=3).tolist()
        given = [{"records": n, "epochs": n / size} for n, size in zip(counts, SIZES, strict=True)]
        assert loader.mixture_at(step) == given
    assert sum(each["records"] for each in loader.mixture_at(10**18)) == 40 * 10**18


@pytest.mark.parametrize("weigh_by", [None, "tokens"])
def test_a_batch_is_the_same_by_ranks_by_seeking_and_in_replay(inline, inputs, weigh_by):
    def loader(**place):
        return Loader(mix(inputs, weigh_by=weigh_by), 12, weights=PHASES, seed=3, **place)

    ids = steps_of(loader(), 45)[1]
    ranks = [pickle.loads(pickle.dumps(loader(rank=rank, world_size=3))) for rank in range(3)]
    for step in 44, 0, 7, 6:
        assert np.concatenate([r.batch_at(step)["id"] for r in ranks]).tolist() == list(ids[step])
    line = "mix 0.jsonl 1.jsonl 2.jsonl" + " --weigh-by tokens" * bool(weigh_by)
    line += " then replay --batch 12 --seed 3 --step 44 --weights 0=3,1,0 --weights 7=0,1,1"
    assert [each["id"] for each in inline(f"{line} --weights 40=1,1,2").records] == list(ids[44])


@pytest.mark.parametrize(
    "options", [{}, {"weigh_by": "tokens", "count": 900}, {"stop_on_empty": True}]
)
def test_a_state_loads_under_weights_that_differ_only_from_its_step_on(inputs, options):
    def loader(weights):
        return Loader(mix(inputs, weights=WEIGHTS, **options), 8, weights=weights)

    early = {4: [1, 1, 1]}
    for before, alike, others in [
        (None, [{0: [3, 1, 1], 5: [6, 2, 2]}, {9: [1, 0, 0]}], [{8: [1, 0, 0]}, {0: [1, 1, 1]}]),
        ({**early, 20: [1, 2, 3]}, [early, {**early, 9: [0, 0, 1]}], [None, {5: [1, 1, 1]}]),
    ]:
        ids = steps_of(first := loader(before), 9)[1]
        state = json.loads(json.dumps(first.state_dict()))
        for resumed in map(loader, alike):
            assert (steps_of(resumed, 9)[1] == ids).all()
            resumed.seek(0)
            resumed.load_state_dict(state)
            assert resumed.state_dict() == state
        for other in map(loader, others):
            with pytest.raises(dscli.ExpectationError, match=r"other weights: .* its step, 9,"):
                other.load_state_dict(state)


def test_an_input_that_is_never_drawn_may_be_empty_or_lack_the_list(inputs):
    others = [inputs[1].filter("id < 0"), inputs[2].select("of")]
    mixed = inputs[0].mix(*others, weigh_by="tokens", union=True)
    loader = Loader(mixed, 8, weights={0: [1, 0, 0]})
    assert not loader.batch_at(5)["of"].any()
    assert [each["records"] for each in loader.mixture_at(5)] == [40, 0, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1, 2, 3]}, "weights gives steps their lists"),
        ({"weights": {"5": [1, 2, 3]}}, "weights gives steps their lists"),
        ({"weights": {5: 1}}, "weights gives steps their lists"),
        ({"weights": {-1: [1, 2, 3]}}, "a step of the weights must be from 0"),
        ({"weights": {5: [1, 2]}}, "at step 5, .* for each input: 3, not 2"),
        ({"weights": {5: [0, 0, 0]}}, "at step 5, every weight is 0"),
        ({"weights": {5: [1, float("nan"), 1]}}, "at step 5, a weight must be"),
        ({"pad_to": {"tokens": 64}, "truncate": True}, r"cut each input and then mix.*\[:64\]"),
        ({"group_by_length": "tokens"}, "cannot keep the weights of a mix"),
    ],
)
def test_bad_arguments(inputs, options, message):
    with pytest.raises(dscli.UsageError, match=message):
        Loader(mix(inputs, weigh_by="tokens"), 8, **options)


def test_what_cannot_be_weighed(inputs):
    a, b, _ = inputs
    for make, message in [
        (lambda: Loader(a, 8, weights={0: [1]}), "this dataset has none"),
        (lambda: a.mix(b, weigh_by=["tokens"]), "names one list"),
        (lambda: Loader(a, 8).mixture_at(0), "this dataset has none"),
        (lambda: Loader(a.mix(b, weigh_by="token"), 8), "0.jsonl: .*did you mean 'tokens'"),
        (lambda: Loader(b.mix(a.filter("not tokens"), weigh_by="tokens"), 8), "only empty lists"),
        (
            lambda: Loader(
                a.mix(b, weigh_by="tokens").select("tokens").pack(64, too_long="drop"), 2
            ),
            "input 2 .* limit of 64",
        ),
        (lambda: Loader(a.mix(b.map(dict), weigh_by="tokens"), 8), "write the dataset first"),
        (lambda: Loader(a.mix(b.take(0), weights=[1, 0]), 8, weights={9: [1, 1]}), "no records"),
    ]:
        with pytest.raises(dscli.UsageError, match=message):
            make()


STORED = Path(__file__).parents[1] / "data" / "formats"


def stored_loader(name):
    data = dscli.read(STORED / "loader-state-v1" / "data.jsonl")
    data = data.select(set={"a": "list(range(id % 5))", "b": "list(range(id))"})
    if name.startswith("group"):
        return Loader(data, 3, seed=9, group_by_length=name.split()[1], remainder="pad")
    mixed = data.take(5).mix(data.take(skip=5), weigh_by=name.partition(" ")[2] or None)
    return Loader(mixed, 3, seed=9, weights={2: [3, 1]})


@pytest.mark.parametrize("name", ["mix", "mix b", "group a", "group a,b"])
def test_stored_states_go_on_in_their_order(name):
    stored = json.loads((STORED / "loader-states-ordered.json").read_text())[name]
    (loader := stored_loader(name)).load_state_dict(stored["state"])
    assert loader.state_dict() == stored["state"]
    assert [batch["id"].tolist() for batch in loader] == stored["ids"]
