CREATE TABLE orders (
    session text PRIMARY KEY,
    email text,
    -- In the currency's smallest unit.
    amount bigint NOT NULL,
    currency text NOT NULL,
    paid_at timestamptz NOT NULL
);

CREATE TABLE revenue (
    currency text PRIMARY KEY,
    amount bigint NOT NULL
);
