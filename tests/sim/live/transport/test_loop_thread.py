import socket

from whofriends.sim.live.transport.loop_thread import LoopThread


def test_only_a_writer_for_a_closed_socket_is_not_logged(caplog):
    thread = LoopThread("network")
    with socket.socket() as closed_socket:
        descriptor = closed_socket.fileno()
    thread.loop.call_soon_threadsafe(thread.loop.add_writer, descriptor, print)
    thread.loop.call_soon_threadsafe(int, "x")
    thread.close()
    assert [record.exc_info[0] for record in caplog.records] == [ValueError]
