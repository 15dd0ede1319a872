"""mmengine (to 0.10.7) writes a config's keys without escaping them, so one can become code.

It also leaves `{{...}}` in strings to be filled in on reading, and spends a second on the layout.
Work dirs, logs and checkpoints all get their text from this one property.
"""

from mmengine.config import Config

from ..core.config_text import config_text


def install() -> None:
    Config.pretty_text = property(lambda cfg: config_text(cfg.to_dict()))
