package proxyenv

// ConfigFile is where the Relay Proxy's image looks for more settings.
const ConfigFile = "/ldr/ld-relay.conf"

// refuseMissingFeatures goes by what turns a feature on in the Relay Proxy. It reads
// CONSUL_HOST and the like only after a USE_ variable, so those are no reason.
func (r *reader) refuseMissingFeatures(environments []Environment) {
	const (
		database = ". To keep flags through a restart, set FLAGPIPE_CACHE_DIR and FLAGPIPE_PEERS. " +
			"For SDKs in daemon mode, move to Redis or keep a Relay Proxy, connected to LaunchDarkly"
		chain = ". Keep a Relay Proxy for them. Its STREAM_URI may be this relay, unless it has big segments, payload filters or AUTO_CONFIG_KEY"
	)
	for _, feature := range []struct{ variable, advice string }{
		{"USE_CONSUL", "flagpipe serve writes nothing to Consul" + database},
		{"USE_DYNAMODB", "flagpipe serve writes nothing to DynamoDB" + database},
		{"USE_DATADOG", "flagpipe has no Datadog exporter. Set USE_PROMETHEUS, and have the Datadog agent scrape that port"},
		{"USE_STACKDRIVER", "flagpipe has no Stackdriver exporter. Set USE_PROMETHEUS, and have Google's collector scrape that port"},
		{"USE_OTLP", "flagpipe serve has no OTLP exporter. Set USE_PROMETHEUS, and have your OpenTelemetry collector scrape that port"},
		{"PROXY_AUTH_NTLM", "flagpipe does not speak NTLM. Point PROXY_URL at a local proxy that does"},
		{"EXIT_ALWAYS", "flagpipe serve has no one-shot mode. To check a key or save its flags, run flagpipe dump"},
	} {
		if r.bool(feature.variable) {
			r.fail(feature.variable, feature.advice)
		}
	}

	refuseIfSet := func(variable, advice string) {
		if r.variables[variable] != "" {
			r.fail(variable, advice)
		}
	}
	refuseIfSet("AUTO_CONFIG_KEY", "flagpipe has no automatic configuration. Set one LD_ENV_ variable for each environment, or FLAGPIPE_KEY_DIR")
	refuseIfSet("FILE_DATA_SOURCE", "flagpipe does not read offline archives. Save the flags with flagpipe dump, and serve them with --file")
	refuseIfSet("EVENTS_SAMPLING_INTERVAL", "the Relay Proxy no longer accepts it either. Remove it")
	for _, project := range r.suffixes("LD_FILTER_KEYS_") {
		refuseIfSet("LD_FILTER_KEYS_"+project, "flagpipe has no payload filters. Remove it, and every SDK gets all the flags of its environment")
	}
	for _, e := range environments {
		refuseIfSet("LD_MOBILE_KEY_"+e.Name, "flagpipe does not serve mobile SDKs"+chain)
		refuseIfSet("LD_CLIENT_SIDE_ID_"+e.Name, "flagpipe does not serve client-side SDKs"+chain)
		refuseIfSet("LD_TTL_MINUTES_"+e.Name, "the Relay Proxy no longer accepts it either. Set LD_TTL_"+e.Name)
	}
}

// noteTuning lists the settings whose author expects an effect that flagpipe does not have.
func (r *reader) noteTuning(s Settings) {
	r.note("each post of events is forwarded as it comes", "EVENTS_FLUSH_INTERVAL", "EVENTS_CAPACITY", "EVENTS_INLINE_USERS")
	r.note("flagpipe sends LaunchDarkly no usage metrics of its own", "EVENTS_METRICS_CAPACITY")
	r.note("flagpipe does not serve client-side SDKs, and evaluates no flags", "PING_STREAM_JITTER_TIME", "MAX_CLIENT_REQUEST_BODY_SIZE")
	r.note("clients share one copy of the flags, so none waits its turn, and one that stops reading is dropped",
		"INIT_MAX_CONCURRENT", "INIT_MAX_QUEUED", "INIT_SEND_TIMEOUT")
	r.note("flagpipe's pool of upstream connections has no settings",
		"HTTP_IDLE_CONN_TIMEOUT", "HTTP_MAX_IDLE_CONNS", "HTTP_MAX_IDLE_CONNS_PER_HOST", "HTTP_DISABLE_KEEPALIVE")
	if !r.bool("HTTP_ENABLE_COMPRESSION") {
		r.note("a client that asks for gzip gets it", "HTTP_ENABLE_COMPRESSION")
	}
	r.note("flagpipe has no big segments", "BIG_SEGMENTS_STALE_AS_DEGRADED", "BIG_SEGMENTS_STALE_THRESHOLD")
	r.note("a key is accepted until it leaves its file in FLAGPIPE_KEY_DIR", "EXPIRED_CREDENTIAL_CLEANUP_INTERVAL")
	r.note("it is for NTLM alone; for basic authentication, put the user and password in PROXY_URL",
		"PROXY_AUTH_USER", "PROXY_AUTH_PASSWORD", "PROXY_AUTH_DOMAIN")
	if s.MetricsPort != 0 {
		r.note("the metrics are flagpipe's own, and their names start with flagpipe_", "PROMETHEUS_PREFIX")
	}
	if !s.ExitIfRefused {
		r.note("without EXIT_ON_ERROR, flagpipe keeps trying, and answers 503 until it has data", "INIT_TIMEOUT", "IGNORE_CONNECTION_ERRORS")
	}
	if s.MaxEventBytes > 16<<20 {
		r.note("a post of events may have 16 MiB at most", "EVENTS_MAX_INBOUND_PAYLOAD_SIZE")
	}
	if s.HeartbeatInterval == 0 {
		r.note("heartbeats cannot be turned off", "HEARTBEAT_INTERVAL")
	}
}

// note lists those of the variables that are set as having no effect.
func (r *reader) note(reason string, variables ...string) {
	for _, variable := range variables {
		if r.variables[variable] != "" {
			r.unused = append(r.unused, Unused{variable, reason})
		}
	}
}
