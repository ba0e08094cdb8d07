"""Views follow their size."""

from tests.support import scenes


async def test_a_view_learns_of_a_size_that_was_measured_before_the_layout(rig, host):
    scenes.fill(host)
    await rig.shows("APPROVAL")
    await rig.press("5")
    await rig.shows("─ imu.c ─")
    view, compositor = rig.view("crashes"), rig.app.main._compositor
    await rig.until(lambda: not view.has_class("-wide"))
    await rig.pause()

    # After a scroll, Textual answers a question about a size by arranging everything afresh.
    rig.ui.zoomed = True
    with rig.app._context():
        rig.ui.changed(None)
        rig.app.main.frames.draw_now()
        for node in view.ancestors_with_self[:-1]:
            node._clear_arrangement_cache()
        compositor._full_map_invalidated = True
        assert view.size.width > 150
    await rig.until(lambda: view.has_class("-wide"), "the source beside the stack")
