import java.util.ArrayList;
import java.util.Arrays;
import java.util.SplittableRandom;

/**
 * The work of scenarios/ring-large.toml in a tuned JVM event simulator: one event per
 * message, a millisecond bucket queue, lists passed by reference. Arguments: peers, lambda.
 */
public final class RingRefine {
    static final int NAMED = 0, ASK = 1, REPLY = 2;
    static final int FREEZE_MS = 1000, ASK_MS = 2000, DECIDE_MS = 3000;
    static final double LOSS = 0.01;

    record Message(int kind, int from, int to, int[] body) {}

    static final class Peer {
        int[] friends, namedBy = new int[16];
        int namedByCount;
        final ArrayList<int[]> replies = new ArrayList<>();
    }

    static final SplittableRandom random = new SplittableRandom(1);
    static final ArrayList<ArrayList<Message>> queue = new ArrayList<>();
    static Peer[] peers;
    static long sentCount;

    static void send(int now, int kind, int from, int to, int[] body) {
        sentCount++;
        if (random.nextDouble() >= LOSS)
            queue.get(now + 10 + random.nextInt(91)).add(new Message(kind, from, to, body));
    }

    static void deliver(int now, Message message) {
        Peer peer = peers[message.to];
        switch (message.kind) {
            case NAMED -> {
                if (peer.namedByCount == peer.namedBy.length)
                    peer.namedBy = Arrays.copyOf(peer.namedBy, 2 * peer.namedByCount);
                peer.namedBy[peer.namedByCount++] = message.from;
            }
            case ASK -> send(now, REPLY, message.to, message.from, peer.namedBy);
            default -> peer.replies.add(message.body);
        }
    }

    static void sampleFriendSets(int n, int lambda) {
        double[] linkProbability = new double[7 * lambda + 1];
        Arrays.setAll(linkProbability, d -> Math.exp(-2.0 * d / lambda));
        int[] friendIds = new int[2 * linkProbability.length];
        for (int u = 0; u < n; u++) {
            int count = 0;
            for (int d = 1; d < linkProbability.length; d++) {
                if (random.nextDouble() < linkProbability[d]) friendIds[count++] = (u + d) % n;
                if (random.nextDouble() < linkProbability[d]) friendIds[count++] = (u - d + n) % n;
            }
            peers[u] = new Peer();
            peers[u].friends = Arrays.copyOf(friendIds, count);
        }
    }

    static void printAccuracy(int n, int lambda) {
        int delta = lambda / 2;
        double k = (lambda / 2.0 + delta - 2) * Math.exp(-2.0 * delta / lambda);
        int[] overlap = new int[n], candidates = new int[n];
        long nearCount = 0, farCount = 0;
        for (int u = 0; u < n; u++) {
            int count = 0;
            for (int[] reply : peers[u].replies)
                for (int v : reply) if (overlap[v]++ == 0) candidates[count++] = v;
            for (int i = 0; i < count; i++) {
                int v = candidates[i], distance = Math.abs(u - v);
                if (v != u && overlap[v] >= k) {
                    if (Math.min(distance, n - distance) <= delta) nearCount++;
                    else farCount++;
                }
                overlap[v] = 0;
            }
        }
        double nearPairCount = 2.0 * delta * n;
        System.out.println("{\"rho\": " + nearCount / nearPairCount + ", \"tau\": " + farCount / nearPairCount
                + ", \"sent\": " + sentCount + "}");
    }

    public static void main(String[] args) {
        int n = Integer.parseInt(args[0]), lambda = Integer.parseInt(args[1]);
        peers = new Peer[n];
        for (int t = 0; t < DECIDE_MS; t++) queue.add(new ArrayList<>());
        sampleFriendSets(n, lambda);
        for (int now = 0; now < DECIDE_MS; now++) {
            if (now == 0 || now == ASK_MS)
                for (int u = 0; u < n; u++)
                    for (int w : peers[u].friends) send(now, now == 0 ? NAMED : ASK, u, w, null);
            if (now == FREEZE_MS)
                for (Peer peer : peers) peer.namedBy = Arrays.copyOf(peer.namedBy, peer.namedByCount);
            for (Message message : queue.set(now, null)) deliver(now, message);
        }
        printAccuracy(n, lambda);
    }
}
