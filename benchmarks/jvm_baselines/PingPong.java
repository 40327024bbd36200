import java.util.ArrayList;
import java.util.SplittableRandom;

/**
 * Single-message workload on a tuned JVM event simulator: one event object per message and a
 * calendar queue. Each peer pings random peers one at a time, with a 1 s timeout.
 * Arguments: peers, pings per peer (default 100).
 */
public final class PingPong {
    static final int PING = 0, PONG = 1, TIMEOUT = 2;
    static final int TIMEOUT_MS = 1000, SLOT_COUNT = 2048;

    record Event(int kind, int sender, int target, long value) {}

    static final class Peer {
        int pingsSent;
        boolean isWaiting;
        long roundTripSumMs;
    }

    static final SplittableRandom random = new SplittableRandom(1);
    static final ArrayList<ArrayList<Event>> queue = new ArrayList<>();
    static Peer[] peers;
    static int pingCount;
    static long nowMs, sentCount, pendingCount;

    static void schedule(int delayMs, Event event) {
        queue.get((int) ((nowMs + delayMs) % SLOT_COUNT)).add(event);
        pendingCount++;
    }

    static void send(int kind, int sender, int target, long value) {
        sentCount++;
        schedule(random.nextInt(10, 101), new Event(kind, sender, target, value));
    }

    static void sendNextPing(int id) {
        Peer peer = peers[id];
        peer.isWaiting = peer.pingsSent < pingCount;
        if (!peer.isWaiting) return;
        send(PING, id, (id + random.nextInt(1, peers.length)) % peers.length, nowMs);
        schedule(TIMEOUT_MS, new Event(TIMEOUT, id, id, ++peer.pingsSent));
    }

    static void deliver(Event event) {
        Peer peer = peers[event.target()];
        if (event.kind() == PING) {
            send(PONG, event.target(), event.sender(), event.value());
        } else if (event.kind() == PONG && peer.isWaiting) {
            peer.roundTripSumMs += nowMs - event.value();
            sendNextPing(event.target());
        } else if (event.kind() == TIMEOUT && peer.isWaiting && peer.pingsSent == event.value()) {
            sendNextPing(event.target());
        }
    }

    public static void main(String[] args) {
        peers = new Peer[Integer.parseInt(args[0])];
        pingCount = args.length > 1 ? Integer.parseInt(args[1]) : 100;
        for (int slot = 0; slot < SLOT_COUNT; slot++) queue.add(new ArrayList<>());
        for (int id = 0; id < peers.length; id++) peers[id] = new Peer();
        for (int id = 0; id < peers.length; id++) sendNextPing(id);
        while (pendingCount > 0) {
            ArrayList<Event> due = queue.get((int) (++nowMs % SLOT_COUNT));
            for (Event event : due) deliver(event);
            pendingCount -= due.size();
            due.clear();
        }
        double roundTripSumMs = 0;
        for (Peer peer : peers) roundTripSumMs += peer.roundTripSumMs;
        System.out.println("{\"round_trip_ms\": " + roundTripSumMs / peers.length / pingCount
                + ", \"sent\": " + sentCount + "}");
    }
}
