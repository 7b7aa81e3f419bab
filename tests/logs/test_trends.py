"""What is concluded from a log: the verdict, the shape, the runs, the suspects and the forecast."""

from __future__ import annotations

from datetime import datetime, timedelta

import numpy as np
import pytest
from formats import bar
from reading import ends, level, lines, noisy, notes, ramp, read, refusal

STEP = "step {n} step_time {t:.4f}"
EPOCH = "Epoch {n} took {t:.1f}s"


def stamped(seconds, rest="", start=1, every=1):
    began = datetime(2024, 5, 1, 22)
    moments = [began + timedelta(seconds=total) for total in np.cumsum(seconds) * every]
    return lines("{t:%H:%M:%S} step {n}" + rest, moments, start, every)


def causes(report):
    return [finding.cause for finding in report.findings]


def wandering(count, seed):
    """A healthy loop on a shared machine: its noise is correlated in time."""
    random = np.random.default_rng(seed)
    drift = np.convolve(random.normal(size=count + 40), np.ones(count // 10 + 1), "same")[20:-20]
    return np.exp(0.07 * drift / drift.std() + random.normal(0, 0.05, count))


class TestHealthy:
    @pytest.mark.parametrize("count", [5, 10, 30, 300])
    def test_noise_is_rarely_called_a_slowdown(self, count):
        verdicts = [read(lines(EPOCH, 60 * wandering(count, seed))).verdict for seed in range(50)]
        assert verdicts.count("slowing") <= 1

    def test_whole_seconds_that_tip_over(self):
        assert read(lines("Epoch {n} took {t}s", [3] * 15 + [4] * 15)).verdict == "steady"
        assert read(lines("Epoch {n} took {t}s", [3] * 15 + [6] * 15)).verdict == "slowing"

    def test_warm_up_and_validation_spikes_are_left_out(self):
        seconds = noisy([0.5] * 500)
        seconds[0], seconds[49::50] = 60, 9
        report = read(lines(STEP, seconds))
        assert (report.verdict, report.findings) == ("steady", ())
        assert ends(report.trends[0]) == pytest.approx((0.5, 0.5), rel=0.03)
        assert "every 50 steps" in notes(report)

    @pytest.mark.parametrize("at", [20, 97, 99])
    def test_one_long_pause(self, at):
        seconds = noisy([30.0] * 100)
        seconds[at] += 7200
        report = read(stamped(seconds))
        assert ends(report.trends[0]) == pytest.approx((30, 30), rel=0.03)
        said = f"One pause of 2.0 hours, at about step {at + 1}" if at < 99 else "step 100, took 2.0 hours longer"
        assert said in notes(report).replace("120 min", "2.0 hours")

    def test_a_spell_that_passes(self):
        trend = read(lines(EPOCH, noisy([50] * 40 + [120] * 20 + [50] * 40))).trends[0]
        assert (trend.verdict, trend.shape) == ("steady", "spell")
        assert trend.change_at == pytest.approx(41, abs=4)

    def test_a_bar_that_leaps_to_where_it_resumes(self):
        frames = [bar(0, 9000, 0), *(bar(5001 + n, 9000, 3 + 2 * n) for n in range(300))]
        assert ends(read("".join(frames)).trends[0]) == pytest.approx((2, 2), rel=0.05)

    def test_two_epochs_are_too_few(self):
        report = read(lines(EPOCH, [50, 90]))
        assert (report.verdict, ends(report.trends[0]), report.findings) == ("inconclusive", (50, 90), ())


class TestShapes:
    def test_a_sawtooth(self):
        text = "".join(lines(f"epoch {e} batch {{n}}/100 time {{t:.3f}}", ramp(0.2, 0.6, 100, e)) for e in range(8))
        report = read(text)
        assert (report.verdict, report.trends[0].shape, causes(report)[0]) == (
            "slowing",
            "sawtooth",
            "growing-container",
        )
        assert ends(report.trends[0]) == pytest.approx((0.22, 0.58), rel=0.1)

    def test_two_jumps_are_dated_by_the_first(self):
        trend = read(lines(STEP, noisy([0.3] * 200 + [0.6] * 200 + [0.9] * 200))).trends[0]
        assert (trend.shape, trend.change_at) == ("jump", 201)

    def test_spikes_that_grow_while_the_steps_between_hold(self):
        seconds = noisy([0.1] * 1000)
        seconds[49::50] += np.linspace(1, 20, 20)
        report = read(lines(STEP, seconds))
        assert (report.verdict, causes(report)[0]) == ("slowing", "log-growth")
        assert report.trends[0].late_seconds == pytest.approx(0.1 + 19.5 / 50, rel=0.05)

    def test_an_unfinished_keras_epoch_counts(self):
        text = lines("Epoch {n}/9\n100/100 [======] - {t}s 1s/step - loss: 1", [100, 101, 170])
        report = read(text + "Epoch 4/9\n 20/100 [=>....] - ETA: 8:00 - loss: 1\n")
        assert (report.verdict, report.trends[0].late_seconds) == ("slowing", pytest.approx(600, rel=0.01))


class TestClockOrDuration:
    def test_a_duration_that_only_rises(self):
        assert ends(read(lines("epoch {n} time {t}", [100, 104, 115, 140, 200, 330])).trends[0]) == (100, 330)

    def test_a_clock_is_named_as_such(self):
        report = read(lines("epoch {n} time {t}", [100, 201, 300, 402, 501, 600]))
        assert (report.verdict, report.notes[0]) == ("steady", "Timed by `time`, read as a running clock.")

    def test_when_it_could_be_either_the_way_out_works(self):
        text = lines("epoch {n} time {t}", range(100, 180, 10))
        assert "either a running clock or each epoch's own duration" in refusal(text)
        assert read(text.replace("time", "duration")).verdict == "slowing"
        assert read(text.replace("time", "total time")).verdict == "steady"
        assert read(text, r"epoch (?P<epoch>\d+) time (?P<duration>\d+)").verdict == "slowing"
        assert read(text, r"epoch (?P<epoch>\d+) time (?P<elapsed>\d+)").verdict == "steady"

    def test_ultralytics_after_a_slow_first_epoch(self):
        text = "epoch,time,lr/pg0\n" + lines("{n},{t},0.01", range(90, 390, 15))
        assert ends(read(text).trends[0]) == (15, 15)

    def test_elapsed_whole_seconds_that_often_stand_still(self):
        assert read(lines("step {n} time_elapsed {t}", np.arange(120) // 3)).verdict == "steady"

    def test_a_speed_in_samples_is_not_passed_off_as_one_in_steps(self):
        trend = read(lines("step {n} {t:.1f} samples/s", 1 / ramp(0.001, 0.003, 100), every=10)).trends[0]
        assert (trend.unit, trend.counter, trend.verdict) == ("sample", "step", "slowing")
        assert ends(trend) == pytest.approx((0.0011, 0.0029), rel=0.03)

    def test_timestamps_are_trusted_over_a_printed_speed(self):
        report = read(stamped(ramp(0.3, 0.9, 60), " speed: 0.200s / iter", every=1000))
        assert (report.verdict, report.trends[0].timed_by) == ("slowing", "the timestamps")
        assert "disagrees with the timestamps" in notes(report)
        assert "disagrees" not in notes(read(stamped([0.2] * 60, " speed: 0.200s / iter", every=1000)))


class TestRuns:
    def test_separate_fits_are_not_one_trend(self):
        report = read("".join(lines(EPOCH, noisy([pace] * 10)) for pace in (20, 60, 180)))
        assert report.verdict == "steady"
        assert sorted(trend.late_seconds for trend in report.trends) == pytest.approx([20, 60, 180], rel=0.05)

    def test_many_like_fits_that_slow_one_after_another(self):
        report = read("".join(lines(EPOCH, noisy([20 + 6 * fit] * 5, fit)) for fit in range(12)))
        assert (report.trends[0].unit, report.verdict, causes(report)[0]) == ("run", "slowing", "model-accumulation")

    @pytest.mark.parametrize("between", ["", "Resuming from checkpoint\n"])
    @pytest.mark.parametrize(
        ("pace", "said", "first", "absent"),
        [(0.2, "fast again", "growing-container", "denormals"), (0.6, "still slow", "denormals", "growing-container")],
    )
    def test_after_resuming(self, between, pace, said, first, absent):
        after = lines(STEP, noisy([pace] * 100), start=301 if between else 280)
        report = read(lines(STEP, ramp(0.2, 0.6, 300)) + between + after)
        assert said in notes(report)
        assert (causes(report)[0], absent in causes(report)) == (first, False)

    def test_a_clock_that_starts_again_is_a_resumed_run(self):
        clock = np.append(np.cumsum(ramp(60, 200, 30)), np.cumsum(noisy([60] * 10)))
        assert "fast again" in notes(read("epoch,time\n" + lines("{n},{t:.1f}", clock)))

    def test_keras_evaluation_between_epochs_is_no_epoch(self):
        epoch = "Epoch {n}/9\n100/100 [======] - 50s 500ms/step - loss: 1\n10/10 [======] - {t}s 1s/step - loss: 1"
        assert [ends(trend) for trend in read(lines(epoch, [5] * 9)).trends] == [(50, 50)]

    def test_keras_frames_around_validation(self):
        frames = (
            "Epoch {n}/9\n8/9 [=>] - ETA: 5s - loss: 1Epoch 1/9\n9/9 [==] - ETA: 0s - loss: 1\n9/9 [==] - {t}s 5s/step"
        )
        trend = level(read(lines(frames, [45] * 9)), "epoch")
        assert (trend.points, ends(trend)) == (9, (45, 45))

    def test_keras_leaves_a_long_first_step_out_of_its_later_means(self):
        frames = lines("{n}/85 ━━━━━━━━━━━━ 3s {t}ms/step - loss: 1", [50] * 83, start=2)
        fits = (
            f"1/85 ━━━━━━━━━━━━ 9s {first}/step - loss: 1\n{frames}85/85 ━━━━━━━━━━━━ {whole} 50ms/step - loss: 1\n"
            for first, whole in [("7s", "11s"), ("50ms", "4s"), ("50ms", "4s")]
        )
        report = read("".join(fits))
        assert (report.verdict, ends(level(report, "step"))) == ("steady", (0.05, 0.05))

    def test_a_loop_of_predict_calls(self):
        trend = read(lines("1/1 [======] - 0s {t:.0f}ms/step", ramp(20, 90, 400))).trends[0]
        assert (trend.unit, trend.points, trend.verdict) == ("call", 400, "slowing")


class TestClues:
    @pytest.mark.parametrize(
        ("column", "cause"),
        [
            ("seq_len {t:.0f}", "workload-growth"),
            ("memory: {t:.0f}", "memory-leak"),
            ("data_time {t:.0f}ms", "unexplained"),
        ],
    )
    def test_a_column_that_rises_with_the_time_leads_the_suspects(self, column, cause):
        template = "step {n} time {t:.0f}ms " + column
        report = read(lines(template, ramp(200, 800, 200)))
        assert causes(report)[0] == cause
        assert column.split()[0].strip(":") in report.findings[0].evidence[0]
        assert {finding.confidence for finding in report.findings} == {"possible"}
        assert causes(read(lines("step {n} time {t:.0f}ms " + column.format(t=50), ramp(200, 800, 200))))[0] != cause

    def test_longer_episodes_with_steady_steps(self):
        steps = np.cumsum(ramp(50, 500, 80).round()).astype(int)
        report = read("".join(f"episode {n} total steps {s} elapsed {s * 0.02:.2f}s\n" for n, s in enumerate(steps, 1)))
        assert (causes(report), report.findings[0].kind) == (["workload-growth"], "expected")
        assert (level(report, "episode").verdict, level(report, "step").verdict) == ("slowing", "steady")

    def test_retracing_warnings(self):
        warning = "WARNING:tensorflow:5 out of the last 5 calls to <function f> triggered tf.function retracing.\n"
        assert causes(read(warning + lines(EPOCH, ramp(20, 60, 20))))[0] == "recompilation"


class TestForecast:
    def test_a_steady_run(self):
        assert read(lines("step {n}/1000 time {t}", [2.0] * 400)).forecast.finish_seconds == pytest.approx(1200)

    def test_a_rise_is_carried_on(self):
        seconds = np.linspace(10, 109, 100)
        forecast = read(lines("Epoch {n}/100 took {t}s", seconds[:50])).forecast
        assert forecast.finish_seconds == pytest.approx(seconds[50:].sum(), rel=0.05)
        assert forecast.finish_seconds_at_early_pace == pytest.approx(50 * 12, rel=0.05)

    def test_steps_within_epochs(self):
        text = "".join(lines(f"Epoch {e}/10 step {{n}}/100 time {{t}}", [1.0] * 100) for e in (1, 2, 3))
        assert read(text).forecast.finish_seconds == pytest.approx(700)

    def test_none_for_a_run_that_ended_or_has_no_total(self):
        assert read(lines("Epoch {n}/20 took {t}s", [5.0] * 20)).forecast.finish_seconds is None
        assert read(lines(EPOCH, [5.0] * 20)).forecast.finish_seconds is None
