package doctor

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"io"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/config"
)

// helmValues is what only consul-k8s's Job shows, and so is lost from the workloads once that is deleted.
type helmValues struct {
	Global struct {
		ACLs struct {
			BootstrapToken config.Secret `json:"bootstrapToken"`
		} `json:"acls"`
		Federation config.Federation `json:"federation"`
	} `json:"global"`
	ExternalServers struct {
		Enabled           bool   `json:"enabled"`
		K8sAuthMethodHost string `json:"k8sAuthMethodHost"`
	} `json:"externalServers"`
}

// readHelmRecord returns the user's values of the last revision, or nil. That
// revision may have failed: a wrong Host makes helm install --wait time out.
func (e *exam) readHelmRecord(ctx context.Context, namespace, release string) *helmValues {
	selector := metav1.FormatLabelSelector(metav1.SetAsLabelSelector(map[string]string{"owner": "helm", "name": release}))
	list, err := e.kube.Client.CoreV1().Secrets(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil
	}
	var last int
	var record []byte
	for _, secret := range list.Items {
		if revision, _ := strconv.Atoi(secret.Labels["version"]); revision > last {
			last, record = revision, secret.Data["release"]
		}
	}
	return parseHelmRecord(record)
}

const maxHelmRecord = 64 << 20

func parseHelmRecord(record []byte) *helmValues {
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(record)))
	if err != nil {
		return nil
	}
	var release struct {
		Config *helmValues `json:"config"`
	}
	if json.NewDecoder(io.LimitReader(unzipped, maxHelmRecord)).Decode(&release) != nil {
		return nil
	}
	return release.Config
}
