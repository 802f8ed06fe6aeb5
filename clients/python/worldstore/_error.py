class WorldstoreError(Exception):
    """Every failure of this package.

    `code` is one of the server's, such as "invalid", "too_large", "too_old", "conflict"
    and "unavailable", or else "buffer_full" or "closed".
    """

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
