package main

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats.go/jetstream"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

type kvUsers struct{ kv jetstream.KeyValue }

func (s kvUsers) get(ctx context.Context, id string) (user plainUser, err error) {
	entry, err := s.kv.Get(ctx, id)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return user, errUserMissing
	} else if err != nil {
		return user, err
	}
	err = json.Unmarshal(entry.Value(), &user)
	user.Version = int64(entry.Revision())
	return user, err
}

func (s kvUsers) put(ctx context.Context, user plainUser) error {
	data, err := json.Marshal(user)
	if err == nil {
		_, err = s.kv.Update(ctx, user.ID, data, uint64(user.Version))
	}
	if api, ok := errors.AsType[*jetstream.APIError](err); ok && api.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence {
		return errUserChanged
	}
	return err
}

type sqlUsers struct {
	pool  *pgxpool.Pool
	table string
}

func (s sqlUsers) create(ctx context.Context) error {
	_, err := s.pool.Exec(ctx, `CREATE TABLE `+s.table+
		` (id text COLLATE "C" PRIMARY KEY, version bigint, created_at timestamptz, updated_at timestamptz, data jsonb)`)
	return err
}

func (s sqlUsers) get(ctx context.Context, id string) (plainUser, error) {
	user := plainUser{ID: id}
	err := s.pool.QueryRow(ctx, `SELECT version, created_at, updated_at, data FROM `+s.table+` WHERE id = $1`, id).
		Scan(&user.Version, &user.CreatedAt, &user.UpdatedAt, &user.Data)
	if errors.Is(err, pgx.ErrNoRows) {
		err = errUserMissing
	}
	return user, err
}

func (s sqlUsers) put(ctx context.Context, user plainUser) error {
	sql := `UPDATE ` + s.table + ` SET version = $2 + 1, created_at = $3, updated_at = $4, data = $5 WHERE id = $1 AND version = $2`
	if user.Version == 0 {
		sql = `INSERT INTO ` + s.table + ` VALUES ($1, $2 + 1, $3, $4, $5) ON CONFLICT DO NOTHING`
	}
	tag, err := s.pool.Exec(ctx, sql, user.ID, user.Version, user.CreatedAt, user.UpdatedAt, user.Data)
	if err == nil && tag.RowsAffected() == 0 {
		return errUserChanged
	}
	return err
}

type mongoUsers struct{ collection *mongo.Collection }

func (s mongoUsers) get(ctx context.Context, id string) (user plainUser, err error) {
	if err = s.collection.FindOne(ctx, bson.M{"_id": id}).Decode(&user); errors.Is(err, mongo.ErrNoDocuments) {
		err = errUserMissing
	}
	return user, err
}

func (s mongoUsers) put(ctx context.Context, user plainUser) error {
	if user.Version++; user.Version == 1 {
		_, err := s.collection.InsertOne(ctx, user)
		if mongo.IsDuplicateKeyError(err) {
			return errUserChanged
		}
		return err
	}
	result, err := s.collection.ReplaceOne(ctx, bson.M{"_id": user.ID, "version": user.Version - 1}, user)
	if err == nil && result.MatchedCount == 0 {
		return errUserChanged
	}
	return err
}
