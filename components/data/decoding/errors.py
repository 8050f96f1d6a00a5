"""Why one image is skipped."""


class UnreadableImage(Exception):
    """A file gives no image. The message is the reason, without the path."""

    @property
    def reason(self) -> str:
        return str(self)
