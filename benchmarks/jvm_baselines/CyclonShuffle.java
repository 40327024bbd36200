import java.util.ArrayList;
import java.util.SplittableRandom;

/**
 * Periodic gossip workload on a tuned JVM event simulator: one event object per message and a
 * calendar queue. Each peer runs one Cyclon shuffle per second, with a view of 20
 * entries and 8 entries per message. An entry packs the age (high bits) and the peer id.
 * Arguments: peers, rounds (default 100).
 */
public final class CyclonShuffle {
    static final int TIMER = 0, REQUEST = 1, REPLY = 2;
    static final int VIEW_SIZE = 20, SHUFFLE_LENGTH = 8;
    static final int PERIOD_MS = 1000, SLOT_COUNT = 2048;

    record Event(int kind, int sender, int target, long[] entries) {}

    static final class Peer {
        final long[] view = new long[VIEW_SIZE];
        int entryCount, roundIndex;
        long[] sentEntries;
    }

    static final SplittableRandom random = new SplittableRandom(1);
    static final ArrayList<ArrayList<Event>> queue = new ArrayList<>();
    static Peer[] peers;
    static int roundCount;
    static long nowMs, sentCount, pendingCount;

    static void schedule(int delayMs, Event event) {
        queue.get((int) ((nowMs + delayMs) % SLOT_COUNT)).add(event);
        pendingCount++;
    }

    static void send(int kind, int sender, int target, long[] entries) {
        sentCount++;
        schedule(random.nextInt(10, 101), new Event(kind, sender, target, entries));
    }

    static int findEntry(Peer peer, int id) {
        for (int index = 0; index < peer.entryCount; index++)
            if ((int) peer.view[index] == id) return index;
        return -1;
    }

    /** Returns up to {@code count} random entries, followed by {@code spareCount} empty slots. */
    static long[] sampleEntries(Peer peer, int count, int spareCount) {
        count = Math.min(count, peer.entryCount);
        long[] entries = new long[count + spareCount];
        for (int index = 0; index < count; index++) {
            int chosen = random.nextInt(index, peer.entryCount);
            entries[index] = peer.view[chosen];
            peer.view[chosen] = peer.view[index];
            peer.view[index] = entries[index];
        }
        return entries;
    }

    static void mergeEntries(int id, long[] received, long[] sent) {
        Peer peer = peers[id];
        int sentIndex = 0;
        for (long entry : received) {
            if ((int) entry == id || findEntry(peer, (int) entry) >= 0) continue;
            int slot = peer.entryCount < VIEW_SIZE ? peer.entryCount++ : -1;
            while (slot < 0 && sentIndex < sent.length) slot = findEntry(peer, (int) sent[sentIndex++]);
            if (slot < 0) return;
            peer.view[slot] = entry;
        }
    }

    static void startShuffle(int id) {
        Peer peer = peers[id];
        if (++peer.roundIndex < roundCount) schedule(PERIOD_MS, new Event(TIMER, id, id, null));
        int oldest = 0;
        for (int index = 0; index < peer.entryCount; index++)
            if ((peer.view[index] += 1L << 32) > peer.view[oldest]) oldest = index;
        int target = (int) peer.view[oldest];
        peer.view[oldest] = peer.view[--peer.entryCount];
        peer.sentEntries = sampleEntries(peer, SHUFFLE_LENGTH - 1, 1);
        peer.sentEntries[peer.sentEntries.length - 1] = id;
        send(REQUEST, id, target, peer.sentEntries);
    }

    static void deliver(Event event) {
        int id = event.target();
        switch (event.kind()) {
            case TIMER -> startShuffle(id);
            case REQUEST -> {
                long[] reply = sampleEntries(peers[id], SHUFFLE_LENGTH, 0);
                mergeEntries(id, event.entries(), reply);
                send(REPLY, id, event.sender(), reply);
            }
            default -> mergeEntries(id, event.entries(), peers[id].sentEntries);
        }
    }

    public static void main(String[] args) {
        peers = new Peer[Integer.parseInt(args[0])];
        roundCount = args.length > 1 ? Integer.parseInt(args[1]) : 100;
        for (int slot = 0; slot < SLOT_COUNT; slot++) queue.add(new ArrayList<>());
        for (int id = 0; id < peers.length; id++) {
            Peer peer = peers[id] = new Peer();
            while (peer.entryCount < VIEW_SIZE) {
                int other = (id + random.nextInt(1, peers.length)) % peers.length;
                if (findEntry(peer, other) < 0) peer.view[peer.entryCount++] = other;
            }
            schedule(random.nextInt(1, PERIOD_MS + 1), new Event(TIMER, id, id, null));
        }
        while (pendingCount > 0) {
            ArrayList<Event> due = queue.get((int) (++nowMs % SLOT_COUNT));
            for (Event event : due) deliver(event);
            pendingCount -= due.size();
            due.clear();
        }
        int[] inDegrees = new int[peers.length];
        for (Peer peer : peers)
            for (int index = 0; index < peer.entryCount; index++) inDegrees[(int) peer.view[index]]++;
        double sum = 0, squareSum = 0;
        for (int inDegree : inDegrees) {
            sum += inDegree;
            squareSum += (double) inDegree * inDegree;
        }
        double mean = sum / peers.length;
        System.out.println("{\"in_degree_mean\": " + mean + ", \"in_degree_deviation\": "
                + Math.sqrt(squareSum / peers.length - mean * mean) + ", \"sent\": " + sentCount + "}");
    }
}
