import java.io.IOException;
import java.net.URI;
import java.net.URLEncoder;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.UUID;

/**
 * A forum's use of hotlist, with nothing but the JDK (17 or later).
 *
 * <p>Start {@code hotlist serve}, and then run {@code java Forum.java}. The JSON is written out here
 * to spare a dependency; an application should build and read it with its own library.
 */
public class Forum {
    private static final String URL = System.getenv().getOrDefault("HOTLIST_URL", "http://127.0.0.1:7480");
    private static final String KEY = System.getenv("HOTLIST_KEY");
    private static final int ATTEMPTS = 5;
    private static final HttpClient HTTP = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();

    public static void main(String[] arguments) throws IOException, InterruptedException {
        post("/v1/items", """
            [{"id": 1, "title": "Which hops for a first IPA?", "channel": "brewing"},
             {"id": 2, "title": "My stout will not carbonate", "channel": "brewing"}]""");

        post("/v1/events", """
            [{"item": 1, "kind": "view"},
             {"item": 1, "kind": "like", "actor": "ann"},
             {"item": 1, "kind": "like", "actor": "bob"},
             {"item": 2, "kind": "like", "actor": "ann"},
             {"item": 2, "kind": "like", "actor": "ann", "delta": -1}]""");

        // `fresh` waits for the writes above. A real page can do without it.
        String channel = URLEncoder.encode("brewing", StandardCharsets.UTF_8);
        System.out.println(send(request("/v1/boards/hot/items?fresh=true&channel=" + channel).build()));
    }

    private static String post(String path, String json) throws IOException, InterruptedException {
        return send(request(path)
            .header("Content-Type", "application/json")
            // One key for all attempts, so a write whose reply was lost is not counted twice.
            .header("Idempotency-Key", UUID.randomUUID().toString())
            .POST(HttpRequest.BodyPublishers.ofString(json))
            .build());
    }

    private static HttpRequest.Builder request(String path) {
        var request = HttpRequest.newBuilder(URI.create(URL + path)).timeout(Duration.ofSeconds(10));
        return KEY == null ? request : request.header("Authorization", "Bearer " + KEY);
    }

    /** Sends a request, and again if the server is busy or away. */
    private static String send(HttpRequest request) throws IOException, InterruptedException {
        for (int attempt = 1; ; attempt++) {
            try {
                var reply = HTTP.send(request, HttpResponse.BodyHandlers.ofString());
                int status = reply.statusCode();
                if (status / 100 == 2) {
                    return reply.body();
                }
                if (status != 429 && status != 503 || attempt == ATTEMPTS) {
                    throw new IllegalStateException("hotlist answered " + status + ": " + reply.body());
                }
            } catch (IOException away) {
                if (attempt == ATTEMPTS) {
                    throw away;
                }
            }
            Thread.sleep(100L << attempt);
        }
    }
}
