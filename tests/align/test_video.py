import json
import math
import shutil
from fractions import Fraction

import av
import numpy as np
import pytest
import torch
from PIL import Image

from mmcanon.align import _video, views_of_run
from mmcanon.align._boxes import Boxes
from mmcanon.align._headings import with_heading_up
from mmcanon.canon import Canonicalizer, FeatureScorer, Fit, PolarScorer, Posterior, Reading, Verdict, read_poses
from mmcanon.canon.scorers import as_logits
from mmcanon.cli import main
from mmcanon.console import progress_bar
from mmcanon.files import Video, read_csv
from tests.tracks import SIZE, draw_subjects, gap, head_logits

FRAMES = 24
SWAPPED = (10, 11)  # the frames in which the first subject's head is drawn on its tail


def subjects(frame):
    return {1: (20 + 5 * frame, 25, 5 * frame - 100), 2: (140 - 5 * frame, 72, 170 + 2 * frame)}


def picture(frame):
    (x, y, degrees), second = subjects(frame).values()
    return draw_subjects([(x, y, degrees + 180 * (frame in SWAPPED)), second])


def write_video(path, change=lambda pixels: pixels, *, rotation=0, aspect=1, times=range(1, FRAMES + 1), options=None):
    with av.open(path, "w", options={"movflags": "faststart"} if path.suffix == ".mp4" else {}) as file:
        stream = file.add_stream("mjpeg" if path.suffix == ".avi" else "libx264", 25, options or {"crf": "12"})
        stream.height, stream.width = change(picture(1)).shape[:2]
        stream.pix_fmt = "yuvj420p" if path.suffix == ".avi" else "yuv420p"
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        stream.set_display_rotation(rotation)
        for number, time in enumerate(times, start=1):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(change(picture(number))))
            frame.pts = time
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    return path


def write_tracks(path, change=lambda *row: row, frames=range(1, FRAMES + 1)):
    rows = [
        (frame, track, x - 17.5, y - 17.5, 36, 36) for frame in frames for track, (x, y, _) in subjects(frame).items()
    ]
    path.write_text("".join(",".join(map(str, change(*row))) + "\n" for row in rows))
    return path


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("video")
    Canonicalizer(PolarScorer()).save(folder / "heads.safetensors")
    write_video(folder / "video.mp4")
    write_tracks(folder / "tracks.txt")
    return folder


@pytest.fixture
def align(made, tmp_path, monkeypatch):
    monkeypatch.setattr(PolarScorer, "score", head_logits)
    monkeypatch.setattr("mmcanon.align._run.judge_given", lambda *_: Verdict(True, "it is known"))
    monkeypatch.setattr("mmcanon.align._report._EXAMPLES", 2)
    monkeypatch.setattr("mmcanon.align._report.save_alignment_page", lambda path, *_: path.touch())

    def run(*options, source=made / "video.mp4", boxes=made / "tracks.txt"):
        given = ["--canonicalizer", made / "heads.safetensors", "--boxes", boxes, "--out", tmp_path / "out"]
        return main(["align", *map(str, [source, *given, *options])])

    return run


def headings(out):
    rows = read_csv(out / "poses.csv", ["frame", "track", "angle"])
    return {(int(row.number("frame")), int(row.number("track"))): row.number("angle") for row in rows}


def assert_right(out, count=2 * FRAMES):
    found = headings(out)
    assert len(found) == count
    assert max(gap(angle, subjects(frame)[abs(track)][2]) for (frame, track), angle in found.items()) < 12


def head_of(pixels):
    """As an angle."""
    y, x = np.argwhere(np.asarray(pixels)[..., 0] > 200).mean(axis=0) - (len(np.asarray(pixels)) - 1) / 2
    return math.degrees(math.atan2(-x, -y))


def test_each_box_gets_its_heading_an_upright_crop_and_a_place_in_the_preview_and_the_clips(align, tmp_path):
    out = tmp_path / "out"
    assert align("--write-images", "--clips") == 0
    assert_right(out)
    assert (out / "poses.csv").read_bytes().startswith(b"\xef\xbb\xbfframe,track,angle,scale,confidence\r\n1,1,")
    assert len(list((out / "aligned").rglob("*.jpg"))) == len(read_csv(out / "oriented/boxes.csv", ["x1"])) == 48
    assert abs(head_of(Image.open(out / "aligned/track_1/000003.jpg"))) < 5
    clip = [pixels for _, pixels in Video(out / "aligned/track_2.mp4").frames()]
    assert len(clip) == FRAMES
    assert max(abs(head_of(pixels)) for pixels in clip) < 8

    preview = [pixels for _, pixels in Video(out / "preview.mp4").frames()]
    assert (len(preview), preview[0].shape[:2]) == (FRAMES, SIZE)
    coloured = np.ptp(preview[1], axis=2) > 60  # in frame 2, the first subject lies at (30, 25) and points right
    assert coloured[25, 36:52].all()
    assert not coloured[25, 8:24].any()


def test_corrections_are_kept_when_the_tracker_adds_boxes_and_reach_the_crops(align, tmp_path):
    out, boxes = tmp_path / "out", write_tracks(tmp_path / "boxes.txt", frames=range(1, 5))
    assert align("--write-images", boxes=boxes) == 0
    (out / "poses.csv").write_text("Track;Frame;Angle\n1;2,0;90\n2;2;174\n")
    (out / "aligned/track_1/000002.jpg").write_text("retouched")
    assert align("--write-images", boxes=write_tracks(boxes, frames=range(1, 6))) == 0
    assert list(headings(out)) == [(2, 1), (2, 2), (5, 1), (5, 2)]
    assert gap([*headings(out).values()], [90, 174, -75, 180]).max() < 5
    assert gap(head_of(Image.open(out / "aligned/track_1/000002.jpg")), 180) < 5
    assert (out / "earlier-runs/1/aligned/track_1/000002.jpg").read_text() == "retouched"
    assert len(list((out / "aligned").rglob("*.jpg"))) == 4
    views, rows = views_of_run(out, progress_bar())
    assert (len(views), rows[2].degrees) == (10, 90)


def test_a_stopped_run_reads_no_box_twice_and_a_finished_one_decodes_nothing(align, tmp_path, monkeypatch):
    counts, real = [], _video.read_headings

    def read(canonicalizer, views):
        counts.append(len(views))
        if len(counts) == 3:
            counts[-1] = 0
            raise KeyboardInterrupt
        return real(canonicalizer, views)

    monkeypatch.setattr(_video, "read_headings", read)
    monkeypatch.setattr(_video, "_BATCH", 7)
    monkeypatch.setattr(_video, "_THUMBNAILS", 5)
    assert align() == 130
    (kept,) = (tmp_path / "out/.align-cache/fitting").iterdir()
    kept.write_bytes(kept.read_bytes() + b"half a row")  # as a kill may leave it
    assert align() == 0
    assert sum(counts) == 2 * FRAMES
    assert_right(tmp_path / "out")
    monkeypatch.setattr(Video, "frames", None)
    assert align() == 0


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("turned.mp4", {"change": lambda pixels: np.rot90(pixels, -1), "rotation": 90}),
        ("uneven.mkv", {"times": np.cumsum(np.arange(FRAMES) % 4 + 1).tolist()}),
        ("camera.avi", {}),
    ],
)
def test_other_ways_to_store_the_video_give_the_same_headings(align, tmp_path, name, options):
    assert align(source=write_video(tmp_path / name, **options)) == 0
    assert_right(tmp_path / "out")


def test_wide_pixels_do_not_skew_the_headings(align, tmp_path):
    source = write_video(tmp_path / "wide.mp4", lambda pixels: pixels[:, ::2], aspect=2)
    boxes = write_tracks(tmp_path / "boxes.txt", lambda frame, track, x, y, w, h: (frame, track, x / 2, y, w / 2, h))
    assert align(source=source, boxes=boxes) == 0
    assert_right(tmp_path / "out")


def test_an_interlaced_frame_shows_one_field(tmp_path):
    def combed(pixels):
        pixels[1::2] = 255
        return pixels

    source = write_video(tmp_path / "tv.ts", combed, options={"flags": "+ildct", "crf": "12"})
    assert np.median(next(Video(source).frames())[1][1::2]) < 60


def test_gaps_an_empty_box_and_boxes_without_tracks(align, tmp_path, capsys):
    def untracked(frame, track, x, y, w, h):
        return frame, -1, x, y, 0 if (frame, track) == (3, 2) else w, h

    assert align(boxes=write_tracks(tmp_path / "boxes.txt", untracked, [*range(1, 17), 23, 24])) == 0
    assert "Left out (empty" in capsys.readouterr().err
    assert_right(tmp_path / "out", 35)


@pytest.mark.parametrize("name", ["cut.mp4", "cut.mkv", "cut.avi"])
def test_a_cut_off_video_gives_the_headings_up_to_the_cut(align, tmp_path, capsys, name):
    source = write_video(tmp_path / name)
    source.write_bytes(source.read_bytes()[: source.stat().st_size * 3 // 4])
    assert align(source=source) == 0
    (line,) = capsys.readouterr().err.splitlines()
    assert "the video is cut off" in line
    count = len(headings(tmp_path / "out"))
    assert 10 < count < 2 * FRAMES
    assert f"{2 * FRAMES - count} boxes from frame {count // 2 + 1} on" in line
    assert_right(tmp_path / "out", count)


def test_no_box_is_read_from_another_frame_after_a_damaged_stretch(align, tmp_path, capsys):
    source = write_video(tmp_path / "damaged.mp4", options={"crf": "12", "g": "4"})
    with av.open(source) as file:
        places = [packet.pos for packet in file.demux()]
    with source.open("rb+") as file:
        file.seek(places[8])
        file.write(bytes(places[16] - places[8]))
    assert align(source=source) == 0
    assert "cut off or damaged" in capsys.readouterr().err
    assert 8 <= len(headings(tmp_path / "out")) <= 16
    assert_right(tmp_path / "out", len(headings(tmp_path / "out")))


def test_an_avi_with_dropped_frames_is_not_cut_off(tmp_path):
    with av.open(tmp_path / "camera.avi", "w") as file:
        stream = file.add_stream("mpeg4", 25, {"bf": "2"}, height=SIZE[0], width=SIZE[1])
        for number in range(1, 9):
            frame = av.VideoFrame.from_ndarray(picture(number))
            frame.pts = 3 * number
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    video = Video(tmp_path / "camera.avi")
    assert (video.promised, len(list(video.frames()))) == (8, 8)


def test_the_verdict_is_about_the_boxes_as_they_are_now(align, tmp_path, monkeypatch):
    boxes = write_tracks(tmp_path / "boxes.txt", frames=range(1, 5))
    assert align(boxes=boxes) == 0
    monkeypatch.setattr("mmcanon.align._run.judge_given", lambda *_: Verdict(False, "it is known"))
    assert align(boxes=write_tracks(boxes, frames=range(1, 6))) == 0
    assert align(boxes=write_tracks(boxes)) == 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda frame, *rest: (frame + 3, *rest), "there are only 24 frames"),
        (lambda frame, track, *box: (frame, track, *(3 * value for value in box)), "for another size"),
        (lambda frame, track, x, y, w, h: (frame, track, 150 - x if track == 1 else x, 42, 12, 12), "still background"),
        (lambda frame, track, x, y, w, h: (frame, track, x + w / 2, y + h / 2, w, h), "If the file gives centres"),
        (lambda frame, track, x, y, w, h: (frame, track, x - w / 2, y - h / 2, w, h), "above and to the left"),
    ],
)
def test_the_boxes_of_another_video_are_refused(align, tmp_path, capsys, change, cause):
    assert align(boxes=write_tracks(tmp_path / "boxes.txt", change)) == 2
    assert cause in capsys.readouterr().err.splitlines()[-1]
    assert not (tmp_path / "out/poses.csv").exists()


def test_mistakes_about_the_video_end_in_one_line(align, made, tmp_path, capsys):
    (tmp_path / "out").mkdir()
    (tmp_path / "start.mp4").write_bytes((made / "video.mp4").read_bytes()[:300])
    for status, cause in [
        (lambda: main(["align", str(made / "video.mp4"), "--out", str(tmp_path / "out")]), "with --boxes"),
        (lambda: align(source=tmp_path / "start.mp4"), "start.mp4"),
        (lambda: align(source=shutil.copy(made / "video.mp4", tmp_path / "out/preview.mp4")), "would replace"),
        (lambda: align(source=tmp_path / "other.mp4"), "There is no video or folder"),
        (align, "preview.mp4 exists and is not from this run"),
        (lambda: align("--turns", 4), "--turns is not for a video"),
    ]:
        assert status() == 2
        (line,) = capsys.readouterr().err.splitlines()
        assert cause in line


def test_a_canonicalizer_of_quarter_turns_is_refused(align, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Canonicalizer, "reads_quarter_turns", True)
    assert align() == 2
    assert "only quarter turns" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_failed_verdict_gives_a_preview_but_no_crops_or_boxes(align, tmp_path, monkeypatch):
    monkeypatch.setattr("mmcanon.align._run.judge_given", lambda *_: Verdict(False, "it is known"))
    assert align("--write-images") == 2
    assert {path.name for path in (tmp_path / "out").glob("[opa]*")} == {"align.json", "poses.csv", "preview.mp4"}
    assert align("--write-images", "--accept") == 0
    assert (tmp_path / "out/aligned/track_1/000001.jpg").exists()


def test_a_fit_on_a_video_takes_anchors_which_pull_their_neighbours(made, backbone, short_fit, tmp_path):
    (tmp_path / "known.csv").write_text("frame,track,angle\n4,2,33\n")
    source = ["align", str(made / "video.mp4"), "--boxes", str(made / "tracks.txt"), "--accept"]
    fitting = ["--backbone", str(backbone), "--anchors", str(tmp_path / "known.csv"), "--epochs", "1"]
    assert main([*source, "--out", str(tmp_path / "out"), *fitting]) == 0
    found = headings(tmp_path / "out")
    assert found[4, 2] == 33
    assert gap(found[5, 2], 33) < 45
    assert json.loads((tmp_path / "out/align.json").read_bytes())["upright"] == "subject"
    assert ", track 2</bdi>" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_up_is_turned_to_the_way_that_the_subjects_travel_and_then_to_their_axis(backbone):
    truth = torch.rand(40) * math.tau
    steps = 3 * np.arange(10)[:, None] * -np.exp(-1j * (truth.numpy() + 0.2)) * 1j  # they drift a little sideways
    centres = np.stack([steps.real, steps.imag], axis=-1).reshape(-1, 2)
    sides = np.tile(np.sqrt(25 + 200 * np.stack([np.sin(truth.numpy()), np.cos(truth.numpy())], axis=1) ** 2), (10, 1))
    corners, rows = np.hstack([centres - sides, centres + sides]), np.arange(400)
    boxes = Boxes(rows // 40, rows % 40, 0 * rows, corners, ["object"], first_frame=1)
    scorer, tokens = FeatureScorer(backbone), torch.randn(1, 5, 48)

    def answer():
        return Posterior(as_logits(50 * scorer.head(tokens, scorer.positions[:5]), 72)).peak()[0].degrees.item()

    logits, before = 20 * torch.cos(torch.arange(72) * math.tau / 72 - (truth[:, None] - 2.5)), answer()
    fit = Fit(Canonicalizer(scorer), "subject", Verdict(True, ""), torch.arange(40), Reading(logits))
    turned = with_heading_up(fit, boxes, rows[:40], 1.0)
    assert gap(Posterior(turned.reading.logits).peak()[0].degrees.numpy(), truth.rad2deg().numpy()).max() < 2
    assert gap(answer(), before + math.degrees(2.5)) < 3


def test_boxes_in_a_folder_get_a_row_and_a_crop_each_and_new_photos_are_taken_in(align, tmp_path):
    out, source = tmp_path / "out", tmp_path / "set/images"

    def add(frame):
        Image.fromarray(picture(frame)).save(source / f"a, {frame}.png")
        rows = [f"0 {(x + 0.5) / 160} {(y + 0.5) / 96} 0.225 0.375\n" for x, y, _ in subjects(frame).values()]
        (tmp_path / f"set/labels/a, {frame}.txt").write_text("".join(rows))

    source.mkdir(parents=True)
    (tmp_path / "set/labels").mkdir()
    add(2)
    assert align("--write-images", source=source, boxes=tmp_path / "set/labels") == 0
    assert (out / "poses.csv").read_bytes().startswith(b'\xef\xbb\xbfpath,box,angle,scale,confidence\r\n"a, 2.png",1,')
    (out / "poses.csv").write_text('path,box,angle\n"a, 2.png",1,7\n')
    add(4)
    assert align("--write-images", source=source, boxes=tmp_path / "set/labels") == 0
    found = {row.path: row.degrees for row in read_poses(out / "poses.csv", key=("path", "box"))}
    assert found == pytest.approx({"a, 2.png, box 1": 7, "a, 4.png, box 1": -80, "a, 4.png, box 2": 178}, abs=1.9)
    assert abs(head_of(Image.open(out / "aligned/a, 4.png_1.jpg"))) < 5
    assert len(list((out / "aligned").iterdir())) == 3
    assert len(list((out / "oriented/labels").iterdir())) == 2
