package hostport

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
)

const (
	// ledgerKey carries the format's version. Other keys are left as they are.
	ledgerKey    = "reservations.v1.json"
	fieldManager = "legate-webhook"
)

// configMapStore keeps the ledger where every replica sees it.
type configMapStore struct {
	client          coreclient.ConfigMapInterface
	namespace, name string
	log             *slog.Logger
}

func (s *configMapStore) update(ctx context.Context, edit func(*ledger)) error {
	pause := backoff.NewExponentialBackOff()
	pause.InitialInterval, pause.MaxInterval = 2*time.Millisecond, 50*time.Millisecond
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := s.try(ctx, edit)
		if err != nil && !apierrors.IsConflict(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(pause))
	if err != nil {
		return fmt.Errorf("reserving a host port in the ConfigMap %s/%s, which the webhook must be able to get and update: %w", s.namespace, s.name, err)
	}
	return nil
}

func (s *configMapStore) try(ctx context.Context, edit func(*ledger)) error {
	stored, err := s.client.Get(ctx, s.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		// RBAC can limit an apply to one name, unlike a POST. Being empty, it
		// takes nothing from a replica that got there first.
		stored, err = s.client.Apply(ctx, coreapply.ConfigMap(s.name, s.namespace), metav1.ApplyOptions{FieldManager: fieldManager})
	}
	if err != nil {
		return err
	}
	var l ledger
	if stored.Data[ledgerKey] != "" {
		if err := json.Unmarshal([]byte(stored.Data[ledgerKey]), &l); err != nil {
			s.log.Warn("Discarding unreadable host port reservations", "configMap", s.name, "error", err)
			l = ledger{}
		}
	}
	edit(&l)
	encoded, err := json.Marshal(l)
	if err != nil {
		return err
	}
	if stored.Data == nil {
		stored.Data = map[string]string{}
	}
	stored.Data[ledgerKey] = string(encoded)
	_, err = s.client.Update(ctx, stored, metav1.UpdateOptions{FieldManager: fieldManager})
	return err
}
