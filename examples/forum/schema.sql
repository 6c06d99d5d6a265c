-- The forum's own table. hotlist needs no column or table added to it.
CREATE TABLE post (
    id            INT          NOT NULL AUTO_INCREMENT PRIMARY KEY,
    user_id       INT          NOT NULL,
    title         VARCHAR(200) NOT NULL,
    sticky        TINYINT      NOT NULL DEFAULT 0,
    status        TINYINT      NOT NULL DEFAULT 0, -- 0 ordinary, 1 featured, 2 removed
    create_time   DATETIME     NOT NULL,
    like_count    INT          NOT NULL DEFAULT 0,
    comment_count INT          NOT NULL DEFAULT 0,
    score         DOUBLE       NOT NULL DEFAULT 0
);

INSERT INTO post (id, user_id, title, sticky, status, create_time, like_count, comment_count) VALUES
    (1, 1, 'Read this before you post',    1, 0, '2021-06-01 09:00:00', 12, 0),
    (2, 7, 'What I learned in 20 interviews', 0, 1, '2026-03-01 10:00:00', 60, 18),
    (3, 8, 'Is a second offer worth the wait?', 0, 0, '2026-03-02 08:30:00', 5, 4),
    (4, 7, 'My notes on B-trees',          0, 0, '2026-03-02 21:15:00', 0, 0),
    (5, 9, 'Cheap watches',                0, 2, '2026-03-03 03:00:00', 0, 0);
