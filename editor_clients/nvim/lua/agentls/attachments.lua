--- Attachments, and the text that stands for them in a draft.
local daemon = require("agentls.daemon")
local documents = require("agentls.editor.documents")
local sessions = require("agentls.sessions")
local task = require("agentls.task")
local text = require("agentls.text")

local M = {}

---@param range? [integer, integer]
---@return table the protocol's Attachment
function M.of_buffer(buffer, range)
  local path = documents.path_of(buffer)
  if path then
    path = text.relative(path, sessions.workspace())
    return { type = "file", path = path, startLine = range and range[1], endLine = range and range[2] }
  end
  -- A terminal, a help page: the daemon cannot read it, so the text itself goes.
  local name = vim.api.nvim_buf_get_name(buffer)
  local lines = vim.api.nvim_buf_get_lines(buffer, range and range[1] - 1 or 0, range and range[2] or -1, false)
  return { type = "text", path = name ~= "" and vim.fs.basename(name) or "buffer", text = table.concat(lines, "\n") }
end

--- The `@` mention of a file. It waits for the daemon.
local function mention_of(attachment)
  local path, first, last = attachment.path, attachment.startLine, attachment.endLine
  local params = { workspace = sessions.workspace(), path = path, startLine = first, endLine = last }
  local mention = daemon.state ~= "off" and task.try(daemon.call, "mention.format", params)
  -- A prompt that comes back because no daemon answers must still say which lines it was about.
  return mention and mention.text
    or ("@%s%s%s"):format(path, first and ":" .. first or "", last and last ~= first and "-" .. last or "")
end

--- A mention of the file, or the text in a code fence.
function M.as_text(attachment)
  return attachment.type == "text" and "```\n" .. attachment.text .. "\n```\n" or mention_of(attachment)
end

--- What has no mention stands in a draft as a label, such as `[image: shot.png]`. They last, so that undo works.
M.labelled = {} ---@type table<string, table>

local function label_of(attachment)
  local name = text.brief(text.relative(attachment.path or attachment.type, sessions.workspace()), 60)
  for number = 1, math.huge do
    local label = ("[%s: %s%s]"):format(attachment.type, name, number > 1 and " " .. number or "")
    if not M.labelled[label] or vim.deep_equal(M.labelled[label], attachment) then
      M.labelled[label] = attachment
      return label
    end
  end
end

---@class agentls.Draft
---@field text string
---@field mentions table[] attachments that a mention stands for, so that one that is gone is named
---@field ask? table the ask at which it was begun

--- A prompt as text that would send it again.
---@return agentls.Draft
function M.to_draft(content, attached)
  local words, mentions = { content ~= "" and content or nil }, {}
  for _, attachment in ipairs(attached or {}) do
    if attachment.mention then
      table.insert(mentions, attachment)
    elseif attachment.type == "file" then
      table.insert(words, mention_of(attachment))
      table.insert(mentions, vim.tbl_extend("force", attachment, { mention = words[#words] }))
    else
      table.insert(words, label_of(attachment))
    end
  end
  local between = content:find("```$") and "\n" or " "
  return { text = table.concat(words, between), mentions = mentions }
end

--- The other way.
---@param draft agentls.Draft
---@return string text, table[] attachments
function M.from_draft(draft)
  local content, attached, places = draft.text, {}, {}
  for label, attachment in pairs(M.labelled) do
    places[attachment] = draft.text:find(label, 1, true)
    if places[attachment] then
      content = content:gsub(" ?" .. vim.pesc(label), "")
      table.insert(attached, attachment)
    end
  end
  table.sort(attached, function(one, other)
    return places[one] < places[other]
  end)
  local mentioned = {}
  for _, attachment in ipairs(draft.mentions) do
    if not mentioned[attachment.mention] and content:find(attachment.mention, 1, true) then
      mentioned[attachment.mention] = true
      table.insert(attached, attachment)
    end
  end
  return vim.trim(content), attached
end

--- A prompt of a session, whatever has become of it, as a draft.
function M.draft_of(session_id, id)
  local sent = daemon.call("draft.get", { sessionId = session_id, id = id })
  return M.to_draft(sent.text, sent.attachments)
end

return M
