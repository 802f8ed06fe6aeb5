"""Records a game world in `worldctl serve`, and follows one as a spectator."""

from ._error import WorldstoreError
from ._follow import Update, follow
from ._recorder import Recorder
from ._sender import Status
from ._table import Change, State

__all__ = ["Change", "Recorder", "State", "Status", "Update", "WorldstoreError", "follow"]
