"""Reads another process's memory, a page at a time."""

import os
import struct
from collections.abc import Callable

_PAGE = 4096
_MAX_CACHED_PAGES = 4096
_MAX_READ = 1 << 27
_WORD = struct.Struct("<Q")


class MemoryFault(Exception):
    """The memory is not mapped, or does not hold what its reader took it for."""


class Memory:
    """A cached view. `fetch(address, size)` gives fewer bytes where the memory ends."""

    def __init__(self, fetch: Callable[[int, int], bytes]) -> None:
        self.fetch = fetch
        self._pages: dict[int, bytes] = {}

    @classmethod
    def of_file(cls, fd: int) -> "Memory":
        def fetch(address: int, size: int) -> bytes:
            try:
                return os.pread(fd, size, address)
            except (OSError, OverflowError):
                return b""

        return cls(fetch)

    def forget(self) -> None:
        """Make later reads see the process as it is then."""
        self._pages.clear()

    def _page(self, start: int) -> bytes:
        page = self._pages.get(start)
        if page is None:
            if len(self._pages) >= _MAX_CACHED_PAGES:
                self.forget()
            page = self._pages[start] = self.fetch(start, _PAGE) if start > 0 else b""
        return page

    def read(self, address: int, size: int) -> bytes:
        skip = address % _PAGE
        if not 0 <= size <= _MAX_READ:
            raise MemoryFault(address)
        if skip + size <= _PAGE:
            data = self._page(address - skip)[skip : skip + size]
        else:
            data = self.fetch(address, size) if address > 0 else b""
        if len(data) != size:
            raise MemoryFault(address)
        return data

    def word(self, address: int) -> int:
        skip = address % _PAGE
        page = self._pages.get(address - skip) or self._page(address - skip)
        if skip + 8 <= len(page):
            return _WORD.unpack_from(page, skip)[0]  # type: ignore[no-any-return]
        return int.from_bytes(self.read(address, 8), "little")

    def words(self, address: int, count: int) -> tuple[int, ...]:
        data = self.read(address, 8 * count)
        return struct.unpack(f"<{count}Q", data)

    def int32(self, address: int) -> int:
        return int.from_bytes(self.read(address, 4), "little", signed=True)

    def byte(self, address: int) -> int:
        return self.read(address, 1)[0]

    def c_string(self, address: int, limit: int = 256) -> str:
        data = self.fetch(address, limit) if address > 0 else b""
        if not data:
            raise MemoryFault(address)
        return data.partition(b"\0")[0].decode("utf-8", "backslashreplace")
