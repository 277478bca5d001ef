package discover

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/internal/discover/query"
)

const awsKeys = " access_key_id=AKIDEXAMPLE secret_access_key=hunter2hunter2"

// ec2Instances has each instance's value for the filters that EC2 would apply.
var ec2Instances = []map[string]string{
	{"n": "1", "tag:role": "consul", "tag:env": "prod", "vpc-id": "vpc-a", "instance-state-name": "running"},
	{"n": "2", "tag:role": "consul", "tag:env": "prod", "vpc-id": "vpc-b", "instance-state-name": "running"},
	{"n": "3", "tag:role": "consul", "tag:env": "staging", "vpc-id": "vpc-a", "instance-state-name": "running"},
	{"n": "4", "tag:role": "consul", "tag:env": "dev & test", "vpc-id": "vpc-a", "instance-state-name": "running"},
	{"n": "5", "tag:role": "consul", "tag:env": "prod", "vpc-id": "vpc-a", "instance-state-name": "stopped"},
}

func describeInstances(w http.ResponseWriter, r *http.Request) {
	if r.FormValue("Action") != "DescribeInstances" {
		ec2Error(w, http.StatusBadRequest, "InvalidAction", "The action is not valid for this web service.")
		return
	}
	matches := slices.Clone(ec2Instances)
	for i := 1; r.FormValue(fmt.Sprintf("Filter.%d.Name", i)) != ""; i++ {
		name, pattern := r.FormValue(fmt.Sprintf("Filter.%d.Name", i)), r.FormValue(fmt.Sprintf("Filter.%d.Value.1", i))
		matches = slices.DeleteFunc(matches, func(instance map[string]string) bool {
			ok, _ := path.Match(pattern, instance[name])
			return !ok
		})
	}
	items, next := page(matches, r.FormValue("NextToken"))
	fmt.Fprint(w, `<DescribeInstancesResponse xmlns="http://ec2.amazonaws.com/doc/2016-11-15/"><requestId>1</requestId><reservationSet>`)
	for _, instance := range items {
		public := ""
		if instance["n"] == "1" {
			public = `<ipAddress>198.51.100.1</ipAddress><networkInterfaceSet><item><ipv6AddressesSet>
				<item><ipv6Address>2001:db8::1</ipv6Address></item><item><ipv6Address>2001:db8::2</ipv6Address></item>
				</ipv6AddressesSet></item></networkInterfaceSet>`
		}
		fmt.Fprintf(w, `<item><reservationId>r-%[1]s</reservationId><instancesSet><item><instanceId>i-%[1]s</instanceId>
			<placement><availabilityZone>eu-west-1a</availabilityZone></placement><vpcId>%[2]s</vpcId>
			<privateIpAddress>192.0.2.%[1]s</privateIpAddress>%[3]s</item></instancesSet></item>`, instance["n"], instance["vpc-id"], public)
	}
	fmt.Fprintf(w, `</reservationSet><nextToken>%s</nextToken></DescribeInstancesResponse>`, next)
}

func ec2Error(w http.ResponseWriter, status int, code, message string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, `<Response><Errors><Error><Code>%s</Code><Message>%s</Message></Error></Errors><RequestID>1</RequestID></Response>`, code, message)
}

func awsAt(t *testing.T, handler http.HandlerFunc) string {
	return "provider=aws region=eu-west-1 endpoint=" + serve(t, handler) + " tag_key=role tag_value=consul"
}

func TestEC2sFiltersNarrowThreeEnvironmentsToOne(t *testing.T) {
	consul := awsAt(t, describeInstances)
	assert.Equal(t, "192.0.2.1 192.0.2.2 192.0.2.3 192.0.2.4", found(t, consul), "every page, past an empty one")
	assert.Equal(t, "192.0.2.1 192.0.2.2", found(t, consul+" tag_key=env tag_value=prod"))
	assert.Equal(t, "192.0.2.4", found(t, consul+` tag:key=env,value="dev & test"`))
	assert.Equal(t, "192.0.2.3", found(t, consul+" tag:key=env,value=stag*"))
	assert.Equal(t, "198.51.100.1", found(t, consul+" addr_type=public_v4"))
	assert.Equal(t, "2001:db8::1 2001:db8::2", found(t, consul+" addr_type=public_v6"))
	requireNoMatch(t, consul+" tag:key=env,value=qa")

	servers, err := find(t, consul+" tag:key=env,value=prod vpc_id=vpc-b")
	require.NoError(t, err)
	assert.Equal(t, []query.Server{{IP: ip("192.0.2.2"), Name: "i-2", Zone: "eu-west-1a", Network: "vpc-b"}}, servers)
}

func TestEC2sThrottlingIsWaitedOut(t *testing.T) {
	t.Parallel()
	var requests atomic.Int32
	assert.Equal(t, "192.0.2.1 192.0.2.2", found(t, awsAt(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Regexp(t, `Credential=AKIDEXAMPLE/\d+/eu-west-1/ec2/aws4_request`, r.Header.Get("Authorization"))
		if requests.Add(1) == 2 {
			ec2Error(w, http.StatusServiceUnavailable, "RequestLimitExceeded", "Request limit exceeded.")
			return
		}
		describeInstances(w, r)
	})+" tag:key=env,value=prod"+awsKeys))
}

func TestEC2sRefusalOfALaterPageFailsAllAndShowsNoCredential(t *testing.T) {
	message := failure(t, awsAt(t, func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("NextToken") == "" {
			describeInstances(w, r)
			return
		}
		ec2Error(w, http.StatusForbidden, "UnauthorizedOperation", "AKIDEXAMPLE with hunter2hunter2 is not authorized.")
	})+awsKeys)
	assert.Contains(t, message, "UnauthorizedOperation")
	assert.Contains(t, message, "ec2:DescribeInstances")
	assert.NotRegexp(t, "hunter2|AKIDEXAMPLE", message)
}

func TestAListThatNeverEndsFails(t *testing.T) {
	assert.Contains(t, failure(t, awsAt(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `<DescribeInstancesResponse><nextToken>again</nextToken></DescribeInstancesResponse>`)
	})), "same page twice")
}

func TestAMissingRegionIsNamedAndNotLookedUp(t *testing.T) {
	t.Setenv("AWS_DEFAULTS_MODE", "auto")
	assert.Contains(t, failure(t, "provider=aws tag_key=a tag_value=b"), "add region=NAME or set AWS_REGION")
	assert.Zero(t, strays.Load())

	t.Setenv("AWS_REGION", "eu-west-1")
	assert.NotEmpty(t, found(t, "provider=aws tag_key=role tag_value=consul endpoint="+serve(t, describeInstances)))
}

func TestAnEmulatorNeverLeadsToTheMetadataService(t *testing.T) {
	assert.Contains(t, failure(t, "provider=aws region=metadata tag_key=a tag_value=b endpoint="+serve(t, describeInstances)), "give region=NAME")
	assert.Zero(t, strays.Load())
}

func TestAnInstanceUsesItsRoleAndWhenAskedItsRegion(t *testing.T) {
	t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "60")
		fmt.Fprint(w, map[string]string{
			"/latest/api/token":                                 "token",
			"/latest/dynamic/instance-identity/document":        `{"region": "ap-south-1"}`,
			"/latest/meta-data/iam/security-credentials/":       "consul",
			"/latest/meta-data/iam/security-credentials/consul": `{"Code": "Success", "AccessKeyId": "ASIAROLE", "SecretAccessKey": "s", "Token": "t", "Expiration": "2999-01-01T00:00:00Z"}`,
		}[r.URL.Path])
	}))
	t.Setenv("AWS_ENDPOINT_URL", serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Regexp(t, `Credential=ASIAROLE/\d+/ap-south-1/`, r.Header.Get("Authorization"))
		describeInstances(w, r)
	}))
	assert.Equal(t, "192.0.2.3", found(t, "provider=aws region=metadata tag_key=env tag_value=staging"))
}

// ecsAPI has two clusters, in which task 3 is stopping.
func ecsAPI(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Cluster, Family, NextToken string
		Tasks, Include             []string
	}
	_ = json.NewDecoder(r.Body).Decode(&request)
	list := func(key string, all ...string) {
		items, next := page(all, request.NextToken)
		quoted, _ := json.Marshal(items)
		fmt.Fprintf(w, `{%q: %s, "nextToken": %q}`, key, quoted, next)
	}
	switch _, action, _ := strings.Cut(r.Header.Get("X-Amz-Target"), "."); {
	case action == "ListClusters":
		list("clusterArns", "a", "b")
	case action == "ListTasks" && request.Family == "web":
		list("taskArns")
	case action == "ListTasks":
		list("taskArns", map[string][]string{"a": {"1", "2", "3"}, "b": {"4"}}[request.Cluster]...)
	case len(request.Tasks) == 1 && slices.Contains(request.Include, "TAGS"):
		n := request.Tasks[0]
		fmt.Fprintf(w, `{"failures": [], "tasks": [{"taskArn": %q, "desiredStatus": %q,
			"tags": [{"key": "role", "value": "consul"}, {"key": "n", "value": %[1]q}],
			"attachments": [{"type": "ElasticNetworkInterface", "details": [{"name": "subnetId", "value": "s"}, {"name": "privateIPv4Address", "value": "192.0.2.%[1]s"}]}]}]}`,
			n, map[bool]string{false: "RUNNING", true: "STOPPED"}[n == "3"])
	default:
		w.WriteHeader(http.StatusBadRequest)
		_, _ = io.WriteString(w, `{"__type": "InvalidParameterException", "message": "Tasks cannot be empty."}`)
	}
}

func TestECSTasksAreFoundInEveryCluster(t *testing.T) {
	consul := awsAt(t, ecsAPI) + " service=ecs" + awsKeys
	assert.Equal(t, "192.0.2.1 192.0.2.2 192.0.2.4", found(t, consul))
	assert.Equal(t, "192.0.2.4", found(t, consul+" ecs_cluster=b"))
	assert.Equal(t, "192.0.2.2", found(t, consul+" tag:key=n,value=2"))
	requireNoMatch(t, consul+" ecs_family=web")
}
