import java.io.BufferedReader;
import java.io.BufferedWriter;
import java.io.IOException;
import java.io.Writer;
import java.net.UnixDomainSocketAddress;
import java.nio.channels.Channels;
import java.nio.channels.SocketChannel;
import java.nio.charset.StandardCharsets;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;

/**
 * The nightly job that applications write for themselves, on plain JDBC. It trusts that a user's
 * set is right whenever their rows are. Arguments: a JDBC URL and Redis's socket.
 */
public final class FriendJob {
    private static final int SLICE = 5000;
    private static final Set<Long> NOBODY = Set.of();

    private final String url;
    private final String redisSocket;
    private final Map<Long, Set<Long>> following = new HashMap<>();
    private final Map<Long, Set<Long>> followers = new HashMap<>();

    private FriendJob(String url, String redisSocket) {
        this.url = url;
        this.redisSocket = redisSocket;
    }

    public static void main(String[] arguments) throws Exception {
        FriendJob job = new FriendJob(arguments[0], arguments[1]);
        job.connect().close(); // A running application has its driver loaded.
        long start = System.nanoTime();
        int changed = job.run();
        double seconds = (System.nanoTime() - start) / 1e9;
        System.out.println("{\"seconds\": " + seconds + ", \"changed\": " + changed + "}");
    }

    private Connection connect() throws SQLException {
        return DriverManager.getConnection(url);
    }

    private int run() throws Exception {
        loadFollows();
        Set<Long> everyone = new TreeSet<>(following.keySet());
        everyone.addAll(followers.keySet());
        List<Long> users = new ArrayList<>(everyone);
        List<Callable<Integer>> slices = new ArrayList<>();
        for (int i = 0; i < users.size(); i += SLICE) {
            List<Long> slice = users.subList(i, Math.min(i + SLICE, users.size()));
            slices.add(() -> repair(slice));
        }
        // The threads mostly wait for the server, so there are more of them than cores.
        ExecutorService pool =
                Executors.newFixedThreadPool(2 * Runtime.getRuntime().availableProcessors());
        try {
            int changed = 0;
            for (Future<Integer> slice : pool.invokeAll(slices)) {
                changed += slice.get();
            }
            return changed;
        } finally {
            pool.shutdown();
        }
    }

    private static void add(Map<Long, Set<Long>> map, Long owner, Long member) {
        map.computeIfAbsent(owner, key -> new HashSet<>()).add(member);
    }

    private void loadFollows() throws SQLException {
        try (Connection sql = connect();
                PreparedStatement query =
                        sql.prepareStatement("SELECT my_user_id, follow_user_id FROM follow")) {
            query.setFetchSize(10000);
            try (ResultSet rows = query.executeQuery()) {
                while (rows.next()) {
                    Long from = rows.getLong(1);
                    Long to = rows.getLong(2);
                    add(following, from, to);
                    add(followers, to, from);
                }
            }
        }
    }

    private int repair(List<Long> slice) throws SQLException, IOException {
        Map<Long, Set<Long>> changed = new HashMap<>();
        try (Connection sql = connect()) {
            Map<Long, Set<Long>> stored = loadFriends(sql, slice);
            sql.setTransactionIsolation(Connection.TRANSACTION_READ_COMMITTED); // No gap locks.
            sql.setAutoCommit(false);
            try (PreparedStatement delete =
                            sql.prepareStatement("DELETE FROM friend WHERE my_user_id = ?");
                    PreparedStatement insert = sql.prepareStatement(
                            "INSERT INTO friend (my_user_id, friend_user_id) VALUES (?, ?)")) {
                for (Long user : slice) {
                    Set<Long> friends = new HashSet<>(following.getOrDefault(user, NOBODY));
                    friends.retainAll(followers.getOrDefault(user, NOBODY));
                    friends.remove(user);
                    if (friends.equals(stored.getOrDefault(user, NOBODY))) {
                        continue;
                    }
                    delete.setLong(1, user);
                    delete.executeUpdate();
                    for (long friend : friends) {
                        insert.setLong(1, user);
                        insert.setLong(2, friend);
                        insert.executeUpdate();
                    }
                    sql.commit();
                    changed.put(user, friends);
                }
            }
        }
        replaceSets(changed);
        return changed.size();
    }

    private static Map<Long, Set<Long>> loadFriends(Connection sql, List<Long> slice)
            throws SQLException {
        Map<Long, Set<Long>> stored = new HashMap<>();
        try (PreparedStatement query = sql.prepareStatement(
                "SELECT my_user_id, friend_user_id FROM friend WHERE my_user_id BETWEEN ? AND ?")) {
            query.setLong(1, slice.get(0));
            query.setLong(2, slice.get(slice.size() - 1));
            try (ResultSet rows = query.executeQuery()) {
                while (rows.next()) {
                    add(stored, rows.getLong(1), rows.getLong(2));
                }
            }
        }
        return stored;
    }

    private void replaceSets(Map<Long, Set<Long>> sets) throws IOException {
        try (SocketChannel redis = SocketChannel.open(UnixDomainSocketAddress.of(redisSocket))) {
            Writer out = new BufferedWriter(Channels.newWriter(redis, StandardCharsets.UTF_8));
            int commands = 0;
            for (Map.Entry<Long, Set<Long>> set : sets.entrySet()) {
                send(out, "DEL", set.getKey(), NOBODY);
                commands++;
                if (!set.getValue().isEmpty()) {
                    send(out, "SADD", set.getKey(), set.getValue());
                    commands++;
                }
            }
            out.flush();
            BufferedReader in =
                    new BufferedReader(Channels.newReader(redis, StandardCharsets.UTF_8));
            for (; commands > 0; commands--) {
                String reply = in.readLine();
                if (reply == null || !reply.startsWith(":")) {
                    throw new IOException("Redis answered " + reply);
                }
            }
        }
    }

    private static void send(Writer out, String command, long owner, Set<Long> members)
            throws IOException {
        out.write("*" + (2 + members.size()) + "\r\n");
        sendWord(out, command);
        sendWord(out, "friend:" + owner);
        for (Long member : members) {
            sendWord(out, member.toString());
        }
    }

    private static void sendWord(Writer out, String word) throws IOException {
        out.write("$" + word.length() + "\r\n" + word + "\r\n");
    }
}
