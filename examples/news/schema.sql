-- The news app's own table. hotlist needs no column or table added to it.
CREATE TABLE article (
    id           BIGINT       NOT NULL PRIMARY KEY,
    title        VARCHAR(200) NOT NULL,
    channel_id   INT          NOT NULL,
    author_id    INT          NOT NULL,
    state        VARCHAR(10)  NOT NULL, -- draft, published or withdrawn
    publish_time DATETIME     NULL,
    views        BIGINT       NOT NULL DEFAULT 0,
    likes        BIGINT       NOT NULL DEFAULT 0,
    comments     BIGINT       NOT NULL DEFAULT 0,
    collections  BIGINT       NOT NULL DEFAULT 0
);

CREATE INDEX article_publish_time ON article (publish_time);

INSERT INTO article VALUES
    (1, 'The night train is back',        1, 11, 'published', NOW() - INTERVAL '2' DAY, 900, 40, 12, 5),
    (2, 'A bridge opens two years early', 1, 12, 'published', NOW() - INTERVAL '2' DAY, 300, 10,  2, 1),
    (3, 'The cup goes to penalties',      2, 13, 'published', NOW() - INTERVAL '3' DAY, 500, 25,  9, 0),
    (4, 'A rumour that was not true',     2, 13, 'withdrawn', NOW() - INTERVAL '2' DAY, 990, 90, 70, 2),
    (5, 'Last month in review',           1, 11, 'published', NOW() - INTERVAL '30' DAY, 7000, 300, 80, 60),
    (6, 'Not finished yet',               1, 12, 'draft',     NULL, 0, 0, 0, 0);
