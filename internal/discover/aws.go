package discover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/ecs"

	"github.com/legate-k8s/legate/internal/discover/query"
)

// regionOfInstance asks the metadata service, which Consul does unasked.
const regionOfInstance = "metadata"

// ec2PageSize is the most that EC2 allows. Unpaged calls are throttled sooner.
const ec2PageSize = 1000

func connectAWS(ctx context.Context, q query.Query) (search, error) {
	settings, err := awsConfig(ctx, q)
	if err != nil {
		return nil, err
	}
	if q.Service == query.ECS {
		client := ecs.NewFromConfig(settings, func(o *ecs.Options) { o.BaseEndpoint = cmp.Or(optional(q.Endpoint), o.BaseEndpoint) })
		return func(ctx context.Context) ([]query.Server, error) { return lookUpTasks(ctx, client, q) }, nil
	}
	client := ec2.NewFromConfig(settings, func(o *ec2.Options) { o.BaseEndpoint = cmp.Or(optional(q.Endpoint), o.BaseEndpoint) })
	return func(ctx context.Context) ([]query.Server, error) { return lookUpInstances(ctx, client, q) }, nil
}

func awsConfig(ctx context.Context, q query.Query) (aws.Config, error) {
	// The SDK's "auto" mode would ask the metadata service where it runs.
	options := []func(*config.LoadOptions) error{config.WithDefaultsMode(aws.DefaultsModeStandard)}
	if q.Region == regionOfInstance {
		// The SDK asks for the region with a client of its own, which the switch below does not reach.
		if q.Emulated() {
			return aws.Config{}, errors.New("region=metadata does not go with an endpoint on loopback: give region=NAME")
		}
		options = append(options, config.WithEC2IMDSRegion())
	} else {
		options = append(options, config.WithRegion(q.Region))
	}
	if q.Emulated() {
		options = append(options, config.WithEC2IMDSClientEnableState(imds.ClientDisabled))
		if q.Secret == "" {
			q.AccessKeyID, q.Secret = os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SECRET_ACCESS_KEY")
		}
	}
	switch {
	case q.Secret != "":
		options = append(options, config.WithCredentialsProvider(credentials.NewStaticCredentialsProvider(q.AccessKeyID, q.Secret, q.SessionToken)))
	case q.Emulated():
		options = append(options, config.WithCredentialsProvider(aws.AnonymousCredentials{}))
	}
	settings, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return settings, fmt.Errorf("loading AWS's settings: %w", err)
	}
	if settings.Region == "" {
		return settings, errors.New("no AWS region is set: add region=NAME or set AWS_REGION; on EC2, region=metadata takes the instance's own")
	}
	return settings, nil
}

func lookUpInstances(ctx context.Context, client *ec2.Client, q query.Query) (servers []query.Server, err error) {
	filters := []types.Filter{{Name: aws.String("instance-state-name"), Values: []string{"running"}}}
	for _, tag := range q.Tags {
		filters = append(filters, types.Filter{Name: aws.String("tag:" + tag.Key), Values: []string{tag.Value}})
	}
	if q.Network != "" {
		filters = append(filters, types.Filter{Name: aws.String("vpc-id"), Values: []string{q.Network}})
	}
	err = eachPage(func(token string) (string, error) {
		page, err := client.DescribeInstances(ctx, &ec2.DescribeInstancesInput{
			Filters: filters, MaxResults: aws.Int32(ec2PageSize), NextToken: optional(token),
		})
		if err != nil {
			return "", fmt.Errorf("%w. It needs credentials that allow ec2:DescribeInstances in %s", err, client.Options().Region)
		}
		for _, reservation := range page.Reservations {
			for i := range reservation.Instances {
				servers = append(servers, instanceAddresses(&reservation.Instances[i], q.AddrType)...)
			}
		}
		return aws.ToString(page.NextToken), nil
	})
	return servers, err
}

func instanceAddresses(instance *types.Instance, kind string) (servers []query.Server) {
	add := func(address *string) {
		server := query.Server{IP: ip(aws.ToString(address)), Name: aws.ToString(instance.InstanceId), Network: aws.ToString(instance.VpcId)}
		if instance.Placement != nil {
			server.Zone = aws.ToString(instance.Placement.AvailabilityZone)
		}
		servers = append(servers, server)
	}
	switch kind {
	case query.PublicV6:
		for _, nic := range instance.NetworkInterfaces {
			for _, address := range nic.Ipv6Addresses {
				add(address.Ipv6Address)
			}
		}
	case query.PublicV4:
		add(instance.PublicIpAddress)
	default:
		add(instance.PrivateIpAddress)
	}
	return servers
}

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
