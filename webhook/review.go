package webhook

import (
	"encoding/base64"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	reviewVersion = "admission.k8s.io/v1"
	reviewKind    = "AdmissionReview"
)

// review is an AdmissionReview, decoded once with its pod.
type review struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Request    struct {
		UID  string `json:"uid"`
		Kind struct {
			Group string `json:"group"`
			Kind  string `json:"kind"`
		} `json:"kind"`
		SubResource string `json:"subResource"`
		Namespace   string `json:"namespace"`
		Operation   string `json:"operation"`
		DryRun      bool   `json:"dryRun"`
		Object      *pod   `json:"object"`
	} `json:"request"`
}

func (r *review) check() *refusal {
	switch {
	case r.APIVersion != reviewVersion || r.Kind != reviewKind:
		return refuse(badRequest, "apiVersion and kind must be %s and %s", reviewVersion, reviewKind)
	case r.Request.UID == "":
		return refuse(badRequest, "request.uid is missing")
	case r.Request.Kind.Kind == "" || r.Request.Operation == "":
		return refuse(badRequest, "request.kind or request.operation is missing")
	case r.createsPod() && r.Request.Object == nil:
		return refuse(badRequest, "request.object is missing")
	}
	return nil
}

func (r *review) createsPod() bool {
	request := &r.Request
	return request.Operation == "CREATE" && request.Kind.Kind == "Pod" && request.Kind.Group == "" && request.SubResource == ""
}

type status struct {
	Status  string `json:"status"`
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (r *refusal) code() int {
	switch r.reason {
	case tooLarge:
		return http.StatusRequestEntityTooLarge
	case tooSlow:
		return http.StatusRequestTimeout
	case noHostPort, internalError:
		return http.StatusInternalServerError
	default:
		return http.StatusBadRequest
	}
}

// appendAnswer writes the review that carries a verdict.
func appendAnswer(out []byte, uid string, v *verdict) []byte {
	out = append(out, `{"apiVersion":"`+reviewVersion+`","kind":"`+reviewKind+`","response":{"uid":`...)
	out, _ = jsontext.AppendQuote(out, uid) // It replaces bad UTF-8, and only reports having done so.
	if v.refusal != nil {
		out = append(out, `,"allowed":false,"status":`...)
		out = append(out, encode(status{"Failure", v.refusal.code(), v.refusal.Error()})...)
	} else {
		out = append(out, `,"allowed":true`...)
	}
	if v.patch != nil {
		out = append(out, `,"patchType":"JSONPatch","patch":"`...)
		out = append(base64.StdEncoding.AppendEncode(out, v.patch), '"')
	}
	if len(v.warnings) > 0 {
		out = append(out, `,"warnings":`...)
		out = append(out, encode(v.warnings)...)
	}
	return append(out, "}}"...)
}
