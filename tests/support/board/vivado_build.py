"""The commands that a generated Vivado script ran."""

from dataclasses import dataclass


@dataclass
class Build:
    """The exit status, the error output and the commands of one run."""

    status: int
    errors: str
    calls: list

    def get_calls(self, command):
        """Return the arguments of each call of `command`."""
        return [arguments for name, *arguments in self.calls if name == command]

    @property
    def cells(self):
        """For each cell, its IP's name or the entity that it refers to."""
        return {cell: source for *_, source, cell in self.get_calls("create_bd_cell")}

    def get_settings(self, cell):
        """Return the properties that the script set on `cell`."""
        return {
            key.replace("CONFIG.", ""): value for owner, key, value in self.get_calls("set_property") if owner == cell
        }

    def get_driver_pin(self, pin):
        """Return the pin that drives `pin`."""
        connections = self.get_calls("connect_bd_net") + self.get_calls("connect_bd_intf_net")
        [source] = [driver for driver, sink in connections if sink == pin]
        return source
