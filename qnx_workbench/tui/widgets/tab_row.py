"""One row of tabs that never takes the keys."""

from collections.abc import Callable, Mapping

from textual.content import Content
from textual.widgets import Tab, Tabs


class TabRow(Tabs, can_focus=False):
    """Reports a click to `choose`, and shows as active only what `present` names."""

    def __init__(self, labels: Mapping[str, str], choose: Callable[[str], None]) -> None:
        self._by_name = {name: Tab(Content(label), id=f"tab-{name}") for name, label in labels.items()}
        super().__init__(*self._by_name.values())
        self._choose = choose
        self._wanted = ""

    def on_mount(self) -> None:
        if self.app.is_running:
            self.active = self._wanted

    def on_tab_clicked(self, event: Tab.Clicked) -> None:
        event.prevent_default()
        event.stop()
        self._choose((event.tab.id or "").removeprefix("tab-"))

    def present(self, active: str, labels: Mapping[str, Content] | None = None) -> None:
        self._wanted = f"tab-{active}"
        if self.is_mounted:
            if self.active != self._wanted:
                self.active = self._wanted
            for name, label in (labels or {}).items():
                if not self._by_name[name].label.is_same(label):
                    self._by_name[name].label = label
