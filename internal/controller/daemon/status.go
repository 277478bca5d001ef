// Package daemon holds what the webhook's and the controller's processes share.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"
)

const requestTimeout = 10 * time.Second

// ServeStatus serves probes and metrics by plain HTTP until ctx ends.
func ServeStatus(ctx context.Context, address string, handler http.Handler) error {
	server := &http.Server{
		Addr: address, Handler: handler, MaxHeaderBytes: 16 << 10,
		ReadHeaderTimeout: requestTimeout, ReadTimeout: requestTimeout, WriteTimeout: requestTimeout,
	}
	server.SetKeepAlivesEnabled(false)
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serving on --status-listen %s: %w", address, err)
	}
	return nil
}
