CREATE TABLE sellers (
	id            bigint PRIMARY KEY,
	name          text NOT NULL,
	owner         text NOT NULL,
	password_hash text
);

CREATE TABLE categories (
	slug   text PRIMARY KEY,
	name   text NOT NULL,
	parent text REFERENCES categories ON UPDATE CASCADE ON DELETE SET NULL
);

CREATE TABLE products (
	id        bigint PRIMARY KEY,
	name      text NOT NULL,
	price     numeric(10, 2) NOT NULL,
	seller_id bigint REFERENCES sellers ON DELETE SET NULL,
	category  text REFERENCES categories ON UPDATE CASCADE ON DELETE SET NULL,
	editors   text[] NOT NULL DEFAULT '{}'
);

CREATE TABLE reviews (
	id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	product_id bigint NOT NULL REFERENCES products ON UPDATE CASCADE ON DELETE CASCADE,
	stars      int NOT NULL CHECK (stars BETWEEN 1 AND 5),
	text       text NOT NULL,
	written    timestamptz NOT NULL DEFAULT now()
);

INSERT INTO sellers VALUES (1, 'Copper & Co', 'ada', 'never leaves the database');
INSERT INTO categories VALUES ('home', 'Home', NULL), ('pots & pans', 'Pots and pans', 'home');
INSERT INTO products VALUES (1, 'Copper kettle', 49.90, 1, 'pots & pans', '{grace}');
INSERT INTO reviews (product_id, stars, text, written) VALUES
	(1, 5, 'Boils fast.', '2026-03-01 09:00Z'),
	(1, 4, 'Loud whistle.', '2026-03-02 09:00Z');
